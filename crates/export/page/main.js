// The page's controls, and the parts that they join.

import { load, RUNNING } from "./data.js";
import { Flame } from "./flame.js";
import { Functions } from "./functions.js";
import { amount, color, find, isDark, make, percent } from "./look.js";
import { choose, makeLanes, sum } from "./sums.js";
import { Timeline } from "./timeline.js";

/** @import {Profile} from "./data.js" */
/** @import {Choice, Strand} from "./sums.js" */

/**
 * @param {Profile} profile
 * @returns {void}
 */
function introduce({ event, duration, host, command, why, warnings }) {
  const origin = [event === "wall" ? "wall clock" : event, amount(duration, true), host, command]
    .filter(Boolean)
    .join("  ·  ");
  Object.assign(find("#origin", HTMLElement), { textContent: origin, title: origin });
  const [verdict, ...account] = (why ?? "").split("\n\n");
  const [headline, ...cause] = verdict.split("\n");
  find("#why", HTMLElement).hidden = !why;
  find("#headline", HTMLElement).textContent = headline;
  find("#cause", HTMLElement).textContent = cause.map((line) => line.replace(/^ {2}/, "")).join("\n");
  find("#account", HTMLElement).textContent = account.join("\n\n");
  find("#warnings", HTMLElement).append(...warnings.map((warning) => make("li", {}, `Warning: ${warning}`)));
  find("#warnings", HTMLElement).hidden = warnings.length === 0;
  find("#main", HTMLElement).hidden = false;
}

/**
 * @param {Profile} profile
 * @param {Strand[]} strands
 * @returns {void}
 */
function showTotals({ states, isTime }, strands) {
  const weights = states.map(() => 0);
  for (const { state, weight } of strands) weights[state] += weight;
  const whole = sum(weights);
  Object.assign(find("#total", HTMLElement), {
    textContent: `${amount(whole, isTime)} in all`,
    title: `${Math.round(whole)}`,
  });
  const notable = [...states.keys()].filter((state) => states.length > 1 && weights[state] > whole / 1000);
  const items = notable
    .sort((a, b) => weights[b] - weights[a])
    .map((state) => {
      const swatch = make("i", {});
      swatch.style.background = color(states[state], 8);
      return make("li", {}, swatch, `${states[state]} ${percent(weights[state], whole)}`);
    });
  find("#key", HTMLElement).replaceChildren(...items);
}

/**
 * Also says how much of the weight has a matching function in its stack.
 * @param {Profile} profile
 * @param {Strand[]} strands
 * @param {string} wanted
 * @returns {Uint8Array | null} By function.
 */
function search({ functions, calls }, strands, wanted) {
  const matches = Uint8Array.from(functions, ([name]) => Number(name.toLowerCase().includes(wanted.toLowerCase())));
  const weight = (/** @type {Strand[]} */ some) => sum(some.map((strand) => strand.weight));
  const found = wanted
    ? strands.filter(({ start, end }) => calls.subarray(start, end).some((func) => matches[func]))
    : [];
  find("#matched", HTMLElement).textContent = wanted ? `${percent(weight(found), weight(strands))} matched` : "";
  return wanted ? matches : null;
}

/**
 * @param {Profile} profile
 * @returns {void}
 */
function start(profile) {
  const [inverted, kernel, wanted] = ["#inverted", "#kernel", "#search"].map((id) => find(id, HTMLInputElement));
  const mode = (/** @type {string} */ name) => find(`[name=mode][value=${name}]`, HTMLInputElement);
  const hasWaits = profile.states.length > 1;
  const modes = find("#modes", HTMLFieldSetElement);
  modes.hidden = modes.disabled = !hasWaits || profile.entries.every((entry) => entry.state !== RUNNING);
  // Every wait ends in the same few functions of the scheduler.
  kernel.checked = !hasWaits;
  introduce(profile);

  /** @type {Choice} */
  const choice = { mode: "wall", lanes: new Set(), steps: null, showsKernel: true };
  /** @type {Strand[]} */
  let strands = [];
  const lanes = makeLanes(profile);
  const functions = new Functions(profile);
  const flame = new Flame(profile, (func) => functions.choose(func));
  const highlight = () => {
    const matches = search(profile, strands, wanted.value);
    flame.highlight(matches);
    functions.filter(matches);
  };
  const refresh = () => {
    choice.mode = find("[name=mode]:checked", HTMLInputElement).value;
    choice.showsKernel = kernel.checked;
    strands = choose(profile, lanes, choice);
    showTotals(profile, strands);
    timeline.draw();
    flame.show(strands, inverted.checked);
    functions.show(strands);
    if (wanted.value) highlight();
  };
  const timeline = new Timeline(profile, lanes.lanes, choice, refresh);

  const [reset, theme] = [find("#reset", HTMLElement), find("#theme", HTMLElement)];
  modes.onchange = inverted.onchange = kernel.onchange = refresh;
  wanted.oninput = highlight;
  reset.onclick = () => {
    [choice.steps, wanted.value] = [null, ""];
    choice.lanes.clear();
    flame.unzoom();
    highlight();
    refresh();
  };
  theme.onclick = () => {
    document.documentElement.dataset.theme = isDark() ? "light" : "dark";
    refresh();
  };
  window.onresize = () => {
    timeline.draw();
    flame.draw();
  };
  /** @type {Record<string, HTMLElement>} */
  const keys = { w: mode("wall"), c: mode("on"), o: mode("off"), i: inverted, k: kernel, t: theme, Escape: reset };
  window.onkeydown = (event) => {
    const isTyping = document.activeElement?.matches("[type=search], [type=number]");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "/") wanted.focus();
    else if (event.key in keys) keys[event.key].click();
    else return;
    event.preventDefault();
  };
  refresh();
}

document.documentElement.dataset.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
start(await load(find("#data", HTMLElement).textContent ?? ""));
