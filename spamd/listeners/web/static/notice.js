// What has gone wrong. It stays until it is over or dismissed, and lies over the page, so nothing moves.

import { SignedOut } from "./api.js";
import { el, fill, sentence } from "./dom.js";

const node = document.getElementById("notice");
const standing = new Map();

function draw() {
  const texts = [...new Set(standing.values())];
  const dismiss = standing.has(undefined) && el("button", { onclick: () => clearNotice() }, "Dismiss");
  fill(node, texts.length > 0 && el("div", {}, texts.map((text) => el("p", {}, sentence(text)))), dismiss);
}

/** A notice with an owner is cleared by that owner. One without is for the reader to dismiss. */
export function notice(text, owner) {
  if (standing.get(owner) === text) return; // a screen reader would read it out again
  standing.set(owner, text);
  draw();
}

export const clearNotice = (owner) => standing.delete(owner) && draw();

export const hasNotice = () => standing.size > 0;

/** Run a task now, and again `seconds` after each run while the view is open and the tab can be seen. */
export function keepFresh(signal, seconds, task) {
  async function run() {
    if (signal.aborted) return;
    try {
      if (!document.hidden) {
        await task();
        clearNotice(run);
      }
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof SignedOut) throw error;
      notice(`${error.message} Trying again.`, run);
    }
    setTimeout(run, 1000 * (standing.has(run) ? Math.min(seconds, 2) : seconds));
  }
  signal.addEventListener("abort", () => clearNotice(run));
  queueMicrotask(run);
}
