//! dwell behind a link named `perf`, under the tools that were written for perf.

use std::path::Path;

use crate::support::Sandbox;

/// Returns it with the words that put the link and the tools on the path.
fn disguised(tools: &Path) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.run("mkdir disguise && ln -s ../bin/dwell disguise/perf");
    (sandbox, format!("export PATH=$PWD/disguise:{}/bin:$PATH;", tools.display()))
}

#[test]
fn the_flame_graph_pipeline_counts_every_sample() {
    let (sandbox, path) = disguised(&need!(consumers));
    sandbox.build("record/steps.c", "");
    let folded = sandbox.run(&format!(
        "{path} perf version; perf record -e page-faults:u -c 1 -m 4M --call-graph dwarf ./steps touch 300 \
         && perf script | inferno-collapse-perf | tee folded && inferno-flamegraph folded >graph.svg"
    ));
    assert!(
        folded.out.starts_with("dwell version") && folded.out.contains("main;run;outer;touch 300\n"),
        "{}",
        folded.out
    );
    let within = folded.out.lines().filter(|line| line.contains(";outer;touch"));
    let total: u64 = within.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
    sandbox.run(&format!("grep -q '<title>touch ({total} samples' graph.svg"));
}

#[test]
fn cargo_flamegraph_draws_a_crate() {
    let (sandbox, path) = disguised(&need!(consumers));
    let program =
        "#[inline(never)] fn churn() { for turn in 0..400_000_000_u64 { std::hint::black_box(turn); } }
        fn main() { churn(); println!(); }";
    let (cargo, home) = (env!("CARGO"), std::env::var("HOME").unwrap());
    let path = format!("{path} export RUSTUP_HOME=${{RUSTUP_HOME:-{home}/.rustup}} CARGO_TARGET_DIR=target;");
    sandbox.run(&format!("{path} {cargo} new --vcs none sample && echo '{program}' >sample/src/main.rs"));
    sandbox.run(&format!("{path} cd sample && CARGO_PROFILE_RELEASE_DEBUG=true {cargo} flamegraph"));
    let titles = sandbox.run("grep -o '<title>[^<]*' sample/flamegraph.svg").out;
    let share = |name: &str| {
        let title = titles.lines().find(|line| line.contains(name)).unwrap_or_else(|| panic!("{titles}"));
        title.rsplit(' ').next().unwrap().trim_end_matches("%)").parse::<f64>().unwrap()
    };
    assert!(share("sample::main") >= share("sample::churn") && share("sample::churn") > 80.0, "{titles}");
}
