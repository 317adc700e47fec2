// What is chosen, and what it weighs.

import { CELL, RUNNING } from "./data.js";

/** @import {Entry, Profile} from "./data.js" */

/**
 * @typedef {object} Choice
 * @property {string} mode `wall`, `on` or `off`.
 * @property {Set<number>} lanes All of them if it is empty.
 * @property {[number, number] | null} steps From the first up to the second.
 * @property {boolean} showsKernel
 */

/**
 * An entry as far as it is chosen.
 * @typedef {{thread: number, start: number, end: number, state: number, weight: number}} Strand
 */

/**
 * A row of the timeline.
 * @typedef {object} Lane
 * @property {string} name
 * @property {string} note
 * @property {number} tasks How many it stands for.
 * @property {Float64Array} placed By step, and then by state.
 * @property {Float64Array} unplaced By state.
 * @property {Float64Array} spread By step, the share of the unplaced weight that is taken to fall there.
 */

/** @typedef {{lanes: Lane[], laneOf: number[]}} Lanes */

const MOST_LANES = 200;

/**
 * The busiest tasks get a lane each, and the others share one.
 * @param {Profile} profile
 * @returns {Lanes}
 */
export function makeLanes(profile) {
  const { tasks, entries, cells, steps, states } = profile;
  const busy = new Float64Array(tasks.length);
  for (const entry of entries) busy[entry.task] += entry.state === RUNNING ? entry.weight : entry.weight / 1000;
  const sampled = [...tasks.keys()].filter((task) => busy[task] > 0).sort((a, b) => busy[b] - busy[a]);
  const own = sampled.slice(0, MOST_LANES).sort((a, b) => tasks[a][1] - tasks[b][1] || tasks[a][2] - tasks[b][2]);
  /** @type {(name: string, note: string, tasks: number) => Lane} */
  const lane = (name, note, tasks) => {
    const [placed, unplaced] = [new Float64Array(steps * states.length), new Float64Array(states.length)];
    return { name, note, tasks, placed, unplaced, spread: new Float64Array(steps) };
  };
  const lanes = own.map((task) => lane(tasks[task][0], `${tasks[task][2]}`, 1));
  const others = sampled.length - own.length;
  if (others > 0) lanes.push(lane("Other threads", `×${others}`, others));
  const laneOf = tasks.map(() => lanes.length - 1);
  for (const [index, task] of own.entries()) laneOf[task] = index;

  for (const entry of entries) lanes[laneOf[entry.task]].unplaced[entry.state] += entry.unplaced;
  for (let at = 0; at < cells.length; at += CELL) {
    const entry = entries[cells[at]];
    const first = cells[at + 1];
    const count = cells[at + 2];
    const { placed } = lanes[laneOf[entry.task]];
    for (let step = first; step < first + count; step++)
      placed[step * states.length + entry.state] += cells[at + 3] / count;
  }
  for (const each of lanes) spreadUnplaced(each, profile);
  return { lanes, laneOf };
}

/**
 * Summed waits have no times. They are taken to fill what the thread's other samples leave of its life.
 * @param {Lane} lane
 * @param {Profile} profile
 * @returns {void}
 */
function spreadUnplaced(lane, { steps, states, duration }) {
  const taken = Array.from(lane.spread, (_, step) =>
    sum(lane.placed.subarray(step * states.length, (step + 1) * states.length)),
  );
  const free = taken.map((weight) => Math.max((lane.tasks * duration) / steps - weight, 1e-9));
  const seen = taken.map((weight) => weight > 0);
  let [first, end] = seen.includes(true) ? [seen.indexOf(true), seen.lastIndexOf(true) + 1] : [0, steps];
  let room = sum(free.slice(first, end));
  for (const wanted = sum(lane.unplaced); room < wanted && end - first < steps; ) {
    room += end < steps ? free[end++] : free[--first];
  }
  for (let step = first; step < end; step++) lane.spread[step] = free[step] / room;
}

/**
 * @param {Iterable<number>} values
 * @returns {number}
 */
export function sum(values) {
  let total = 0;
  for (const value of values) total += value;
  return total;
}

/**
 * @param {Profile} profile
 * @param {Lanes} lanes
 * @param {Choice} choice
 * @returns {Strand[]}
 */
export function choose(profile, { lanes, laneOf }, choice) {
  const weights = choice.steps
    ? within(profile, { lanes, laneOf }, choice.steps)
    : profile.entries.map((entry) => entry.weight);
  /** @type {(entry: Entry) => boolean} */
  const isChosen = (entry) =>
    choice.mode !== (entry.state === RUNNING ? "off" : "on") &&
    (choice.lanes.size === 0 || choice.lanes.has(laneOf[entry.task]));
  const strands = [];
  for (const [index, entry] of profile.entries.entries()) {
    const { thread, start, state } = entry;
    const end = choice.showsKernel ? entry.end : entry.userEnd;
    if (weights[index] > 0 && isChosen(entry)) strands.push({ thread, start, end, state, weight: weights[index] });
  }
  return strands;
}

/**
 * @param {Profile} profile
 * @param {Lanes} lanes
 * @param {[number, number]} steps
 * @returns {number[]} Each entry's weight.
 */
function within({ entries, cells }, { lanes, laneOf }, [from, to]) {
  const shares = lanes.map((lane) => sum(lane.spread.subarray(from, to)));
  const weights = entries.map((entry) => entry.unplaced * shares[laneOf[entry.task]]);
  for (let at = 0; at < cells.length; at += CELL) {
    const [first, count] = [cells[at + 1], cells[at + 2]];
    const overlap = Math.min(to, first + count) - Math.max(from, first);
    if (overlap > 0) weights[cells[at]] += (cells[at + 3] * overlap) / count;
  }
  return weights;
}

/**
 * @param {Profile} profile
 * @param {Strand[]} strands
 * @returns {{self: Float64Array, total: Float64Array}} By function. A recursive one counts a stack once.
 */
export function byFunction({ functions, calls }, strands) {
  const [self, total] = [new Float64Array(functions.length), new Float64Array(functions.length)];
  const lastIn = new Int32Array(functions.length).fill(-1);
  for (let index = 0; index < strands.length; index++) {
    const { start, end, weight } = strands[index];
    self[calls[end - 1]] += weight;
    for (let at = start; at < end; at++) {
      if (lastIn[calls[at]] !== index) total[calls[at]] += weight;
      lastIn[calls[at]] = index;
    }
  }
  return { self, total };
}

/**
 * @param {Profile} profile
 * @param {Strand[]} strands
 * @param {number} func
 * @returns {Record<"callers" | "callees" | "lines", [number, number][]>} Functions or locations, the heaviest first.
 */
export function neighbours({ frames, calls }, strands, func) {
  /** @type {Map<number, {weight: number, last: Strand}>[]} */
  const [callers, callees, lines] = [new Map(), new Map(), new Map()];
  /** @type {(sums: typeof callers, key: number, strand: Strand) => void} */
  const add = (sums, key, strand) => {
    const known = sums.get(key);
    if (known?.last !== strand) sums.set(key, { weight: (known?.weight ?? 0) + strand.weight, last: strand });
  };
  for (const strand of strands) {
    for (let at = strand.start; at < strand.end; at++) {
      if (calls[at] !== func) continue;
      add(lines, frames[at], strand);
      if (at > strand.start) add(callers, calls[at - 1], strand);
      if (at + 1 < strand.end) add(callees, calls[at + 1], strand);
    }
  }
  /** @type {(sums: typeof callers) => [number, number][]} */
  const ranked = (sums) =>
    [...sums].sort((a, b) => b[1].weight - a[1].weight).map(([key, { weight }]) => [key, weight]);
  return { callers: ranked(callers), callees: ranked(callees), lines: ranked(lines) };
}
