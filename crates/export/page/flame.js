// The flame graph. A block's stacks are split among its children only when it is wide enough to show.

import { amount, color, find, isDark, percent, prepare, themed } from "./look.js";

/** @import {Profile} from "./data.js" */
/** @import {Strand} from "./sums.js" */

/**
 * @typedef {object} Block
 * @property {string} name
 * @property {number} func -1 for the root and for threads.
 * @property {number} depth
 * @property {number} weight
 * @property {number[]} states Its weight in each.
 * @property {Strand[]} strands
 * @property {Block | null} parent
 * @property {Block[] | null} children
 */

/** @typedef {{block: Block, left: number, width: number}} Box */

const BLOCK_HEIGHT = 19;
const NARROWEST = 0.6;
/** A block has the colour of a state that has this part of it. */
const MOSTLY = 0.9;

export class Flame {
  #canvas = find("#flame", HTMLCanvasElement);
  #profile;
  /** By thread. Those whose names differ only in a number at the end share a block. */
  #pools;
  #isInverted = false;
  /** @type {Uint8Array | null} By function. */
  #matches = null;
  /** @type {Box[]} */
  #boxes = [];
  #root;
  #zoomed;
  #current;

  /**
   * @param {Profile} profile
   * @param {(func: number) => void} onChoose
   */
  constructor(profile, onChoose) {
    this.#profile = profile;
    const stem = (/** @type {string} */ name) => name.replace(/(?<=\D)\d+$/, "*");
    const alike = Map.groupBy(new Set(profile.threads.map(([name]) => name)), stem);
    this.#pools = profile.threads.map(([name]) => (alike.get(stem(name))?.length === 1 ? name : stem(name)));
    this.#root = this.#zoomed = this.#current = this.#block("all", -1, null);
    /** @type {(block: Block) => void} */
    const zoom = (block) => {
      this.#zoomed = this.#current = block;
      if (block.func >= 0) onChoose(block.func);
      this.draw();
    };
    this.#canvas.onclick = (event) => zoom(this.#at(event) ?? this.#zoomed);
    this.#canvas.onpointermove = (event) => this.#tell(this.#at(event) ?? this.#current);
    this.#canvas.onpointerleave = () => this.#tell(this.#current);
    this.#canvas.onfocus = this.#canvas.onblur = () => this.draw();
    this.#canvas.onkeydown = (event) => {
      const next = this.#towards(event.key);
      if (event.key === "Enter" || event.key === " ") zoom(this.#current);
      else if (event.key === "Backspace") zoom(this.#zoomed.parent ?? this.#root);
      else if (next) this.#moveTo(next);
      else return;
      event.preventDefault();
    };
  }

  /**
   * Keeps as much of the zoom as the new stacks have.
   * @param {Strand[]} strands
   * @param {boolean} isInverted
   * @returns {void}
   */
  show(strands, isInverted) {
    const path = [];
    for (let block = this.#zoomed; block.parent && isInverted === this.#isInverted; block = block.parent)
      path.unshift(block);
    this.#isInverted = isInverted;
    this.#root = this.#zoomed = this.#block("all", -1, null);
    for (const strand of strands) this.#add(this.#root, strand);
    for (const { name, func } of path) {
      const same = this.#children(this.#zoomed).find((child) => child.name === name && child.func === func);
      if (!same) break;
      this.#zoomed = same;
    }
    this.#current = this.#zoomed;
    this.draw();
  }

  /** @returns {void} */
  unzoom() {
    this.#zoomed = this.#current = this.#root;
  }

  /**
   * @param {Uint8Array | null} matches
   * @returns {void}
   */
  highlight(matches) {
    this.#matches = matches;
    this.draw();
  }

  /** @returns {void} */
  draw() {
    const width = this.#canvas.clientWidth;
    this.#boxes = [{ block: this.#zoomed, left: 0, width }];
    for (const box of this.#boxes) {
      let left = box.left;
      for (const block of this.#children(box.block)) {
        const breadth = (width * block.weight) / this.#zoomed.weight;
        if (breadth >= NARROWEST) this.#boxes.push({ block, left, width: breadth });
        left += breadth;
      }
    }
    const rows = this.#boxes[this.#boxes.length - 1].block.depth + 1;
    for (let block = this.#zoomed.parent; block; block = block.parent) this.#boxes.push({ block, left: 0, width });
    const context = prepare(this.#canvas, Math.max(rows, 6) * BLOCK_HEIGHT);
    context.font = `12px ${themed("--mono")}`;
    const letter = context.measureText("m").width;
    for (const box of this.#boxes) this.#paint(context, box, letter);
    this.#tell(this.#current);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Box} box
   * @param {number} letter Its width.
   * @returns {void}
   */
  #paint(context, { block, left, width }, letter) {
    const { states, functions } = this.#profile;
    const [top, inner] = [block.depth * BLOCK_HEIGHT, width - Math.min(1, width / 4)];
    const mostly = states[block.states.findIndex((weight) => weight >= MOSTLY * block.weight)];
    const isKernels = mostly === "running" && block.func >= 0 && functions[block.func][2];
    const isDimmed = this.#matches ? !this.#matches[block.func] : block.depth < this.#zoomed.depth;
    context.globalAlpha = isDimmed ? 0.35 : 1;
    context.fillStyle = mostly
      ? color(isKernels ? "kernel" : mostly, 9 + (Math.abs(block.func) % 7))
      : color("mixed", 24);
    context.beginPath();
    context.roundRect(left, top, inner, BLOCK_HEIGHT - 1, width > 6 ? 3 : 0);
    context.fill();
    let from = left;
    for (const [state, weight] of mostly ? [] : block.states.entries()) {
      context.fillStyle = color(states[state], 0);
      context.fillRect(from, top + BLOCK_HEIGHT - 4, (inner * weight) / block.weight, 3);
      from += (inner * weight) / block.weight;
    }
    context.globalAlpha = isDimmed ? 0.6 : 1;
    context.fillStyle = context.strokeStyle = isDark() ? "#fff" : "#16181d";
    const room = Math.floor((width - 8) / letter);
    if (room >= 3)
      context.fillText(block.name.length > room ? `${block.name.slice(0, room - 1)}…` : block.name, left + 4, top + 13);
    if (block === this.#current && this.#canvas.matches(":focus-visible")) {
      [context.globalAlpha, context.lineWidth] = [1, 2];
      context.stroke();
    }
  }

  /**
   * @param {Block} block
   * @returns {void}
   */
  #tell(block) {
    const { states, isTime } = this.#profile;
    const parts = [...block.states.entries()]
      .filter(([, weight]) => weight > block.weight / 200)
      .sort((a, b) => b[1] - a[1]);
    const mix =
      states.length > 1 ? parts.map(([state, weight]) => `${states[state]} ${percent(weight, block.weight)}`) : [];
    const size = `${amount(block.weight, isTime)} (${percent(block.weight, this.#root.weight)})`;
    find("#block", HTMLElement).textContent = [size, block.name, ...mix].join("  ·  ");
  }

  /**
   * @param {MouseEvent} event
   * @returns {Block | undefined}
   */
  #at({ offsetX: x, offsetY: y }) {
    const depth = Math.floor(y / BLOCK_HEIGHT);
    return this.#boxes.find(({ block, left, width }) => block.depth === depth && left <= x && x < left + width)?.block;
  }

  /**
   * @param {string} key
   * @returns {Block | undefined}
   */
  #towards(key) {
    const [current, shown] = [this.#current, this.#boxes.map((box) => box.block)];
    const row = shown.filter((block) => block.depth === current.depth);
    const callees = shown.filter((block) => block.parent === current).sort((a, b) => b.weight - a.weight);
    /** @type {Record<string, Block | null>} */
    const moves = {
      ArrowUp: current.parent,
      ArrowDown: callees[0],
      ArrowLeft: row[row.indexOf(current) - 1],
      ArrowRight: row[row.indexOf(current) + 1],
    };
    return key in moves ? (moves[key] ?? current) : undefined;
  }

  /**
   * @param {Block} block
   * @returns {void}
   */
  #moveTo(block) {
    const [frame, top] = [find("#flame-frame", HTMLElement), block.depth * BLOCK_HEIGHT];
    frame.scrollTop = Math.min(top, Math.max(frame.scrollTop, top + BLOCK_HEIGHT - frame.clientHeight));
    this.#current = block;
    this.draw();
  }

  /**
   * @param {Block} block
   * @returns {Block[]} The heaviest first.
   */
  #children(block) {
    if (block.children) return block.children;
    const { functions, calls } = this.#profile;
    /** @type {Map<number | string, Block>} */
    const children = new Map();
    for (const strand of block.strands) {
      const at = this.#isInverted ? strand.end - 1 - block.depth : strand.start + block.depth - 1;
      const isThread = block.depth === 0 && !this.#isInverted;
      if (!isThread && (at < strand.start || at >= strand.end)) continue;
      const key = isThread ? this.#pools[strand.thread] : calls[at];
      let child = children.get(key);
      if (!child) {
        child = typeof key === "string" ? this.#block(key, -1, block) : this.#block(functions[key][0], key, block);
        children.set(key, child);
      }
      this.#add(child, strand);
    }
    block.children = [...children.values()].sort((a, b) => b.weight - a.weight);
    block.strands = [];
    return block.children;
  }

  /**
   * @param {string} name
   * @param {number} func
   * @param {Block | null} parent
   * @returns {Block}
   */
  #block(name, func, parent) {
    const [depth, states] = [parent ? parent.depth + 1 : 0, this.#profile.states.map(() => 0)];
    return { name, func, depth, weight: 0, states, strands: [], parent, children: null };
  }

  /**
   * @param {Block} block
   * @param {Strand} strand
   * @returns {void}
   */
  #add(block, strand) {
    block.weight += strand.weight;
    block.states[strand.state] += strand.weight;
    block.strands.push(strand);
  }
}
