// The profile, as the page holds it and as it is used.

/**
 * It is a line of JSON. Three lists of numbers follow, each after its length:
 *
 * - For each stack: how many locations it shares with the last, how many more it has, and those.
 * - For each entry: its thread, stack, state and weight, and the part of that which no cell has.
 * - For each cell: its entry less that of the last, its first step, its number of steps and its weight.
 *
 * @typedef {object} Stored
 * @property {string} event
 * @property {boolean} isTime Whether weights are nanoseconds.
 * @property {string | null} host
 * @property {string | null} command
 * @property {string | null} why
 * @property {string[]} warnings
 * @property {number} duration In nanoseconds.
 * @property {number} steps The equal parts that the duration is cut into.
 * @property {string[]} states The first is running.
 * @property {[name: string, binary: string, isKernel: boolean][]} functions
 * @property {string[]} files
 * @property {[func: number, file: number | null, line: number, code: string | null][]} locations
 * @property {[name: string, task: number][]} threads A task is here once for each name that it had.
 * @property {[name: string, pid: number, tid: number][]} tasks
 */

/**
 * The samples of one thread that have one stack. That is a stretch of `Profile.frames`, the outermost first.
 * @typedef {object} Entry
 * @property {number} thread
 * @property {number} task
 * @property {number} start
 * @property {number} end
 * @property {number} userEnd The end without the kernel's frames, unless there are no others.
 * @property {number} state
 * @property {number} weight
 * @property {number} unplaced
 */

/**
 * `frames` holds locations, and `calls` the function of each. `cells` has the entries themselves.
 * @typedef {Stored & {entries: Entry[], frames: Uint32Array, calls: Uint32Array, cells: Float64Array}} Profile
 */

export const RUNNING = 0;
export const CELL = 4;

/**
 * @param {string} base64
 * @returns {Promise<Profile>}
 */
export async function load(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const expanded = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const all = new Uint8Array(await new Response(expanded).arrayBuffer());
  const lineEnd = all.indexOf("\n".charCodeAt(0));
  /** @type {Stored} */
  const stored = JSON.parse(new TextDecoder().decode(all.subarray(0, lineEnd)));
  const [stacks, rows, cells] = lists(all.subarray(lineEnd + 1));
  for (let at = CELL; at < cells.length; at += CELL) cells[at] += cells[at - CELL];

  const { frames, bounds } = expand(stacks);
  const functionAt = Uint32Array.from(stored.locations, ([func]) => func);
  const calls = new Uint32Array(frames.length);
  for (let at = 0; at < frames.length; at++) calls[at] = functionAt[frames[at]];
  const entries = [];
  for (let at = 0; at < rows.length; at += 5) {
    const thread = rows[at];
    const start = bounds[rows[at + 1]];
    const end = bounds[rows[at + 1] + 1];
    let userEnd = end;
    while (userEnd > start && stored.functions[calls[userEnd - 1]][2]) userEnd--;
    if (userEnd === start) userEnd = end;
    const task = stored.threads[thread][1];
    entries.push({
      thread,
      task,
      start,
      end,
      userEnd,
      state: rows[at + 2],
      weight: rows[at + 3],
      unplaced: rows[at + 4],
    });
  }
  return { ...stored, entries, frames, calls, cells };
}

/**
 * A number has seven bits in each byte, the lowest first. All its bytes but the last have the eighth set.
 * @param {Uint8Array} bytes
 * @returns {Float64Array[]}
 */
function lists(bytes) {
  const numbers = new Float64Array(bytes.length);
  let count = 0;
  for (let at = 0, scale = 1; at < bytes.length; at++) {
    numbers[count] += (bytes[at] & 127) * scale;
    scale = bytes[at] < 128 ? 1 : scale * 128;
    if (scale === 1) count++;
  }
  const found = [];
  for (let at = 0; at < count; at += 1 + numbers[at]) found.push(numbers.subarray(at + 1, at + 1 + numbers[at]));
  return found;
}

/**
 * @param {Float64Array} stacks
 * @returns {{frames: Uint32Array, bounds: number[]}}
 */
function expand(stacks) {
  const bounds = [0];
  for (let at = 0; at < stacks.length; at += 2 + stacks[at + 1]) {
    bounds.push(bounds[bounds.length - 1] + stacks[at] + stacks[at + 1]);
  }
  const frames = new Uint32Array(bounds[bounds.length - 1]);
  for (let stack = 0, at = 0; at < stacks.length; stack++) {
    const shared = stacks[at];
    for (let step = 0; step < shared; step++) frames[bounds[stack] + step] = frames[bounds[stack - 1] + step];
    at += 2;
    for (let to = bounds[stack] + shared; to < bounds[stack + 1]; to++) frames[to] = stacks[at++];
  }
  return { frames, bounds };
}
