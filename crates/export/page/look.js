// Colours, numbers and elements. Names only ever become text nodes.

/**
 * Hue and saturation.
 * @type {Record<string, [number, number]>}
 */
const HUES = {
  running: [36, 90],
  runnable: [58, 65],
  lock: [338, 75],
  disk: [268, 65],
  pipe: [172, 50],
  network: [130, 42],
  sleep: [212, 80],
  child: [235, 35],
  poll: [192, 60],
  "page fault": [302, 45],
  other: [25, 12],
  kernel: [14, 75],
  mixed: [220, 10],
};

/** @returns {boolean} */
export function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

/**
 * @param {string} state
 * @param {number} shade From 0, which stands out most, to about 20.
 * @returns {string}
 */
export function color(state, shade) {
  const [hue, saturation] = HUES[state];
  return isDark() ? `hsl(${hue} ${saturation * 0.7}% ${48 - shade}%)` : `hsl(${hue} ${saturation}% ${62 + shade}%)`;
}

/**
 * @param {string} name Of a custom property.
 * @returns {string}
 */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/**
 * @param {number} weight
 * @param {boolean} isTime
 * @returns {string}
 */
export function amount(weight, isTime) {
  if (!isTime) return Math.round(weight).toLocaleString("en");
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(weight) / 3)));
  const value = weight / 1000 ** power;
  return weight < 0.5
    ? "0"
    : `${value.toFixed(value >= 100 ? 0 : value >= 10 ? 1 : 2)} ${["ns", "µs", "ms", "s"][power]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 * @returns {string}
 */
export function percent(part, whole) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
}

/**
 * @template {HTMLElement} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
export function find(selector, type) {
  const found = document.querySelector(selector);
  if (found instanceof type) return found;
  throw new Error(`the page has no ${selector}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Clears a canvas, and gives it a height and the screen's resolution as far as browsers allow.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 * @returns {CanvasRenderingContext2D}
 */
export function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  const scale = Math.min(devicePixelRatio, 16000 / height);
  [canvas.width, canvas.height] = [canvas.clientWidth * scale, height * scale];
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw");
  context.scale(scale, scale);
  return context;
}
