// Building the page. Strings only ever become text nodes, so no message can add markup.

const DIRECTION_AND_CONTROL = /[\u202a-\u202e\u2066-\u2069\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/g;
// Arabic and Hebrew need the other direction controls. This override only serves to spell Latin letters backwards.
const OVERRIDE_AND_CONTROL = /[\u202e\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/g;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{1e900}-\u{1e95f}]/u;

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

/** A user's words with their direction controls. Put them in a block of their own, where those end. */
export const written = (text) => new Text(text.replace(OVERRIDE_AND_CONTROL, "\ufffd"));

/** By most of its words, since an Arabic sentence may well start with a Latin name. */
export function direction(text) {
  const words = text.split(/\s+/).filter((word) => /\p{L}/u.test(word) && !word.includes("://"));
  const leftward = words.filter((word) => RIGHT_TO_LEFT.test(word)).length;
  return leftward && 2 * leftward >= words.length ? "rtl" : "auto";
}

/** A user's text as its reader sees it. */
export const prose = (text, kind = "") => el("p", { class: `hostile ${kind}`, dir: direction(text) }, written(text));

/** A file name, link or address. Its parts stay in their order in any script, and nothing in it is invisible. */
export function literal(text) {
  const parts = text.replace(/(?![\u200c\u200d])[\p{Cf}\p{Zl}\p{Zp}]/gu, "\ufffd").split(/([./\\@:?#<>])/);
  return el("span", { class: "hostile", dir: "ltr" }, parts.map((part) => (RIGHT_TO_LEFT.test(part) ? el("bdi", {}, part) : part)));
}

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

export const note = (...children) => el("p", { class: "note" }, children);

export const panel = (title, ...children) => el("section", { class: "panel" }, el("h3", {}, title), children);

/** A sentence whose `commands` work when pasted, whatever this deployment's prefix. */
export const advice = ({ prefix }, text) => sentence(prefix === "spamd" ? text : text.replaceAll("`spamd ", `\`SPAMD_PREFIX=${prefix} spamd `));

/** A command for this deployment and model, ready to paste. */
export const command = (status, model, verb, rest = "") =>
  advice(status, `\`spamd ${verb}${model === "default" ? "" : ` --model ${model}`}${rest && ` ${rest}`}\``);

/** A search box that calls back once the typing pauses. */
export function searchBox(label, onpause) {
  let timer;
  const oninput = () => (clearTimeout(timer), (timer = setTimeout(onpause, 200)));
  return el("input", { type: "search", dir: "auto", placeholder: label, "aria-label": label, oninput });
}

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
