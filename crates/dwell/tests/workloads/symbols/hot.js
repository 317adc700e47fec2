// Spends its time in one optimised function, and prints its pid. Needs --allow-natives-syntax.
function hotLoop(count) {
  let total = 0;
  for (let i = 0; i < count; i++) total = (total * 31 + i) | 0;
  return total;
}

%PrepareFunctionForOptimization(hotLoop);
hotLoop(1000);
hotLoop(1000);
%OptimizeFunctionOnNextCall(hotLoop);
%NeverOptimizeFunction(main);

function main() {
  const end = process.cpuUsage().user + 300_000;
  while (process.cpuUsage().user < end) hotLoop(5_000_000);
}

main();
process.stdout.write(`${process.pid}`);
