// The profile, as the page holds it and as it is used.

/**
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
 * @property {number[]} stacks For each: how many locations it shares with the last, how many more it has, and those.
 * @property {number[]} entries For each: its thread, stack, state and weight, and the part of that which no cell has.
 * @property {number[]} cells For each: its entry, first step, number of steps and weight.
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
 * `frames` holds locations, and `calls` the function of each.
 * @typedef {Omit<Stored, "entries"> & {entries: Entry[], frames: Uint32Array, calls: Uint32Array}} Profile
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
  /** @type {Stored} */
  const stored = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();

  const { frames, bounds } = expand(stored.stacks);
  const calls = frames.map((location) => stored.locations[location][0]);
  const entries = [];
  for (let at = 0; at < stored.entries.length; at += 5) {
    const [thread, stack, state, weight, unplaced] = stored.entries.slice(at, at + 5);
    const [start, end] = [bounds[stack], bounds[stack + 1]];
    let userEnd = end;
    while (userEnd > start && stored.functions[calls[userEnd - 1]][2]) userEnd--;
    if (userEnd === start) userEnd = end;
    entries.push({ thread, task: stored.threads[thread][1], start, end, userEnd, state, weight, unplaced });
  }
  return { ...stored, entries, frames, calls };
}

/**
 * @param {number[]} stacks
 * @returns {{frames: Uint32Array, bounds: number[]}}
 */
function expand(stacks) {
  const bounds = [0];
  for (let at = 0; at < stacks.length; at += 2 + stacks[at + 1]) {
    bounds.push(bounds[bounds.length - 1] + stacks[at] + stacks[at + 1]);
  }
  const frames = new Uint32Array(bounds[bounds.length - 1]);
  for (let stack = 0, at = 0; at < stacks.length; stack++) {
    const [shared, last] = [stacks[at], bounds[Math.max(stack - 1, 0)]];
    frames.copyWithin(bounds[stack], last, last + shared);
    at += 2;
    for (let to = bounds[stack] + shared; to < bounds[stack + 1]; to++) frames[to] = stacks[at++];
  }
  return { frames, bounds };
}
