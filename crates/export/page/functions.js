// The table of functions, and beside it the lines, callers and callees of one.

import { amount, find, make, percent } from "./look.js";
import { byFunction, neighbours, sum } from "./sums.js";

/** @import {Profile} from "./data.js" */
/** @import {Strand} from "./sums.js" */

const MOST_ROWS = 200;
const MOST_NEIGHBOURS = 8;

export class Functions {
  #body = find("#functions tbody", HTMLElement);
  #profile;
  /** @type {Strand[]} */
  #strands = [];
  #sums;
  #whole = 0;
  /** @type {Uint8Array | null} By function. */
  #matches = null;
  #order = { column: "self", sign: -1 };
  #chosen = -1;
  /** Stands in until the user has chosen. */
  #likeliest = -1;

  /** @param {Profile} profile */
  constructor(profile) {
    this.#profile = profile;
    this.#sums = byFunction(profile, []);
    for (const button of find("#functions thead", HTMLElement).querySelectorAll("button")) {
      button.onclick = () => {
        const natural = button.value in this.#sums ? -1 : 1;
        this.#order = { column: button.value, sign: this.#order.column === button.value ? -this.#order.sign : natural };
        this.#list();
      };
    }
    this.#body.onkeydown = (event) => {
      const row = document.activeElement?.closest("tr");
      const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[
        event.key
      ]?.querySelector("button");
      if (!next) return;
      event.preventDefault();
      next.focus();
      next.click();
    };
  }

  /**
   * @param {Strand[]} strands
   * @returns {void}
   */
  show(strands) {
    this.#strands = strands;
    this.#sums = byFunction(this.#profile, strands);
    this.#whole = sum(this.#sums.self);
    this.#list();
  }

  /**
   * @param {Uint8Array | null} matches
   * @returns {void}
   */
  filter(matches) {
    this.#matches = matches;
    this.#list();
  }

  /**
   * @param {number} func
   * @returns {void}
   */
  choose(func) {
    this.#chosen = func;
    this.#detail();
  }

  /** @returns {void} */
  #list() {
    const [{ functions }, { self, total }, { column, sign }] = [this.#profile, this.#sums, this.#order];
    /** @type {Record<string, (a: number, b: number) => number>} */
    const orders = {
      self: (a, b) => self[a] - self[b] || total[a] - total[b],
      total: (a, b) => total[a] - total[b] || self[a] - self[b],
      name: (a, b) => functions[a][0].localeCompare(functions[b][0]),
      binary: (a, b) => functions[a][1].localeCompare(functions[b][1]) || self[b] - self[a],
    };
    const present = [...functions.keys()].filter((func) => total[func] > 0 && (this.#matches?.[func] ?? true));
    const shown = present.sort((a, b) => sign * orders[column](a, b)).slice(0, MOST_ROWS);
    const row = (/** @type {number} */ func) => this.#row(func, [self[func], total[func]]);
    this.#body.replaceChildren(...shown.map(row));
    this.#likeliest = (this.#matches ? undefined : this.#hottestWithCode()) ?? shown[0] ?? -1;
    find("#functions-hint", HTMLElement).textContent =
      shown.length < present.length ? `The first ${shown.length} of ${present.length}. Search for others.` : "";
    for (const heading of find("#functions thead", HTMLElement).querySelectorAll("th")) {
      heading.ariaSort =
        heading.querySelector("button")?.value !== column ? null : sign < 0 ? "descending" : "ascending";
    }
    this.#detail();
  }

  /** @returns {number | undefined} Of the functions whose source is in the page, the one that is most often innermost. */
  #hottestWithCode() {
    const { frames, locations, functions } = this.#profile;
    const hasCode = Uint8Array.from(locations, (location) => Number(location[3] !== null));
    const weights = new Float64Array(functions.length);
    for (const { start, end, weight } of this.#strands) {
      let at = end - 1;
      while (at >= start && !hasCode[frames[at]]) at--;
      if (at >= start) weights[locations[frames[at]][0]] += weight;
    }
    const most = weights.reduce((most, weight) => Math.max(most, weight), 0);
    return most > 0 ? weights.indexOf(most) : undefined;
  }

  /** @returns {void} */
  #detail() {
    const { functions, locations, files } = this.#profile;
    const func = this.#sums.total[this.#chosen] > 0 ? this.#chosen : this.#likeliest;
    const current = this.#body.querySelector(`[data-function="${func}"]`);
    for (const [index, row] of [...this.#body.children].entries()) {
      row.ariaCurrent = `${row === current}`;
      // The table is one stop for the Tab key, and the arrows move within it.
      row.querySelector("button")?.setAttribute("tabindex", (current ? row === current : index === 0) ? "0" : "-1");
    }
    find("#chosen", HTMLElement).textContent = functions[func]?.[0] ?? "No function";
    const { callers, callees, lines } = neighbours(this.#profile, this.#strands, func);
    /** @type {(id: string, rows: HTMLElement[], none: string) => void} */
    const fill = (id, rows, none) =>
      find(id, HTMLElement).replaceChildren(
        ...(rows.length ? rows : [make("tr", {}, make("td", { className: "faint" }, none))]),
      );
    /** @type {(ranked: [number, number][]) => HTMLElement[]} */
    const calls = (ranked) => ranked.slice(0, MOST_NEIGHBOURS).map(([other, weight]) => this.#row(other, [weight]));
    fill("#callers", calls(callers), "None");
    fill("#callees", calls(callees), "None");
    const known = lines.filter(([location]) => locations[location][1] !== null).slice(0, MOST_NEIGHBOURS);
    const rows = known.map(([location, weight]) => {
      const [, file, line, code] = locations[location];
      const path = files[file ?? 0];
      const place = make("td", { className: "faint", title: path }, `${path.split("/").pop()}:${line}`);
      return make(
        "tr",
        {},
        ...this.#weight(weight),
        make("td", { className: "name", title: code ?? "" }, code ?? ""),
        place,
      );
    });
    fill("#lines", rows, "Its binary has no debug information");
  }

  /**
   * @param {number} func
   * @param {number[]} weights
   * @returns {HTMLElement}
   */
  #row(func, weights) {
    const [name, binary] = this.#profile.functions[func];
    const named = make("td", { className: "name" }, make("button", { type: "button", title: name }, name));
    const cells = [
      ...weights.flatMap((weight) => this.#weight(weight)),
      named,
      make("td", { className: "faint" }, binary),
    ];
    const row = make("tr", { onclick: () => this.choose(func) }, ...cells);
    row.dataset.function = `${func}`;
    return row;
  }

  /**
   * @param {number} weight
   * @returns {HTMLElement[]}
   */
  #weight(weight) {
    const share = make("td", { className: "share" }, percent(weight, this.#whole));
    share.style.setProperty("--share", percent(weight, this.#whole));
    return [
      make("td", { className: "amount", title: `${Math.round(weight)}` }, amount(weight, this.#profile.isTime)),
      share,
    ];
  }
}
