// A lane for each thread, on which threads and a stretch of time are chosen.

import { RUNNING } from "./data.js";
import { amount, color, find, make, prepare } from "./look.js";
import { sum } from "./sums.js";

/** @import {Profile} from "./data.js" */
/** @import {Choice, Lane} from "./sums.js" */

const LANE_HEIGHT = 20;
const NANOS_PER_MS = 1e6;

export class Timeline {
  #canvas = find("#timeline", HTMLCanvasElement);
  #ends = [find("#from", HTMLInputElement), find("#to", HTMLInputElement)];
  #profile;
  #lanes;
  #choice;
  #buttons;

  /**
   * @param {Profile} profile
   * @param {Lane[]} lanes
   * @param {Choice} choice It is changed in place.
   * @param {() => void} onChange
   */
  constructor(profile, lanes, choice, onChange) {
    this.#profile = profile;
    this.#lanes = lanes;
    this.#choice = choice;
    this.#buttons = lanes.map(({ name, note }, index) => {
      const onclick = () => {
        if (!choice.lanes.delete(index)) choice.lanes.add(index);
        onChange();
      };
      return make("button", { type: "button", title: name, onclick }, `${name} `, make("small", {}, note));
    });
    find("#lane-names", HTMLElement).append(...this.#buttons);
    if (sum(lanes.map((lane) => sum(lane.unplaced) - 0.02 * sum(lane.placed))) > 0) {
      find("#timeline-hint", HTMLElement).append(" Pale waits have exact sums, but estimated times.");
    }
    this.#drawAxis();

    /** @type {(one: number, other: number) => void} */
    const setSteps = (one, other) => {
      const [from, to] = [one, other]
        .map((step) => Math.max(0, Math.min(Math.round(step), profile.steps)))
        .sort((a, b) => a - b);
      choice.steps = from < to && to - from < profile.steps ? [from, to] : null;
    };
    /** @type {(event: PointerEvent) => number} */
    const stepAt = (event) =>
      (profile.steps * (event.clientX - this.#canvas.getBoundingClientRect().left)) / this.#canvas.clientWidth;
    this.#canvas.onpointerdown = (down) => {
      this.#canvas.setPointerCapture(down.pointerId);
      this.#canvas.onpointermove = (event) => {
        setSteps(stepAt(down), stepAt(event));
        this.#showRange();
      };
      this.#canvas.onpointerup = this.#canvas.onpointercancel = (event) => {
        this.#canvas.onpointermove = this.#canvas.onpointerup = this.#canvas.onpointercancel = null;
        setSteps(stepAt(down), stepAt(event));
        onChange();
      };
    };
    this.#ends[0].onchange = this.#ends[1].onchange = () => {
      const [from, to] = this.#ends.map((end) => (Number(end.value) * NANOS_PER_MS * profile.steps) / profile.duration);
      setSteps(from, to);
      onChange();
    };
  }

  /** @returns {void} */
  draw() {
    const { steps, states, duration, isTime } = this.#profile;
    const { mode, lanes: chosen } = this.#choice;
    const context = prepare(this.#canvas, this.#lanes.length * LANE_HEIGHT);
    const edges = Array.from({ length: steps + 1 }, (_, step) => Math.round((step * this.#canvas.clientWidth) / steps));
    const most = Math.max(...this.#lanes.map((lane) => Math.max(...lane.placed)));
    for (const [index, lane] of this.#lanes.entries()) {
      this.#buttons[index].ariaPressed = `${chosen.has(index)}`;
      const full = isTime ? (lane.tasks * duration) / steps : most;
      const heights = edges.map(() => 0);
      for (const [state, name] of states.entries()) {
        const isChosen = (chosen.size === 0 || chosen.has(index)) && mode !== (state === RUNNING ? "off" : "on");
        context.globalAlpha = isChosen ? 1 : 0.2;
        for (const isEstimate of [false, true]) {
          context.fillStyle = color(name, isEstimate ? 22 : state === RUNNING ? -6 : 8);
          for (let step = 0; step < steps; step++) {
            const weight = isEstimate
              ? lane.unplaced[state] * lane.spread[step]
              : lane.placed[step * states.length + state];
            const height = Math.min((weight / full) * (LANE_HEIGHT - 4), LANE_HEIGHT - 4 - heights[step]);
            if (!(height > 0)) continue;
            heights[step] += height;
            context.fillRect(
              edges[step],
              (index + 1) * LANE_HEIGHT - 2 - heights[step],
              edges[step + 1] - edges[step],
              height,
            );
          }
        }
      }
    }
    this.#showRange();
  }

  /** @returns {void} */
  #showRange() {
    const [{ steps, duration }, range] = [this.#profile, find("#range", HTMLElement)];
    const shares = (this.#choice.steps ?? [0, steps]).map((step) => step / steps);
    range.hidden = !this.#choice.steps;
    [range.style.left, range.style.right] = [`${100 * shares[0]}%`, `${100 - 100 * shares[1]}%`];
    for (const [index, end] of this.#ends.entries())
      end.value = `${Number(((shares[index] * duration) / NANOS_PER_MS).toPrecision(4))}`;
  }

  /** @returns {void} */
  #drawAxis() {
    const { duration } = this.#profile;
    const decade = 10 ** Math.floor(Math.log10(duration / 10));
    const gap = decade * ([1, 2, 5].find((factor) => duration / (factor * decade) <= 12) ?? 10);
    for (let time = 0; time < 0.95 * duration; time += gap) {
      const tick = make(
        "span",
        {},
        amount(time, true)
          .replace(/(\.\d*?)0+ /, "$1 ")
          .replace(". ", " "),
      );
      tick.style.left = `${(100 * time) / duration}%`;
      find("#axis", HTMLElement).append(tick);
    }
  }
}
