// Building the page. Strings only ever become text nodes, so no message can add markup.

const DIRECTION_AND_CONTROL = /[\u202a-\u202e\u2066-\u2069\u200e\u200f\u061c\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/g;

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

/** Replace a node's children. Lists are flattened, and what is false, null or "" is left out. */
export function fill(node, ...children) {
  const present = children.flat(Infinity).filter((child) => child || child === 0);
  node.replaceChildren(
    ...present.map((child) => (child instanceof Node ? child : String(child).replace(DIRECTION_AND_CONTROL, "\ufffd"))),
  );
  return node;
}

export const el = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A menu of [value, text] pairs. */
export function menu(label, options, onchange) {
  return el("select", { "aria-label": label, onchange }, options.map(([value, text]) => el("option", { value }, text)));
}

/** The choice holds for every view. */
export function modelMenu(status, onchange) {
  const names = Object.keys(status.models);
  const node = menu("Model", names.map((name) => [name, name]), () => {
    sessionStorage.setItem("spamd-model", node.value);
    onchange();
  });
  node.value = names.find((name) => name === sessionStorage.getItem("spamd-model")) ?? names[0];
  node.hidden = names.length < 2;
  return node;
}

export const empty = (title, ...children) => el("div", { class: "empty" }, el("h3", {}, title), children);

/** A sentence from the daemon, with `commands` set as code. */
export const sentence = (text) => text.split("`").map((part, n) => (n % 2 ? el("code", {}, part) : part));

export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });

export function ago(time) {
  const seconds = Math.max(Date.now() / 1000 - time, 0);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [];
  const date = new Date(time * 1000);
  return el("time", { title: date.toLocaleString() }, unit ? `${Math.floor(seconds / size)} ${unit} ago` : "just now");
}

let toastTimer;

export function toast(...children) {
  const node = fill(document.getElementById("toast"), children);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(node), 6000);
}

/** Repeat a task while the view is open and the tab can be seen. */
export function poll(signal, seconds, task) {
  const timer = setInterval(() => document.hidden || task(), 1000 * seconds);
  signal.addEventListener("abort", () => clearInterval(timer));
}
