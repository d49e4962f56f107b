// What has gone wrong. It stays until it is over or dismissed, and lies over the page, so nothing moves.

import { SignedOut } from "./api.js";
import { el, fill, sentence } from "./dom.js";

const node = document.getElementById("notice");

export function notice(text, button = el("button", { onclick: clearNotice }, "Dismiss")) {
  // A screen reader would read the same alert out again.
  if (node.firstChild?.textContent !== text) fill(node, el("p", {}, sentence(text)), button);
}

export const clearNotice = () => fill(node);

/** Run a task now, and again `seconds` after each run while the view is open and the tab can be seen. */
export function keepFresh(signal, seconds, task) {
  let failing = false;
  async function run() {
    if (signal.aborted) return;
    try {
      if (!document.hidden) {
        await task();
        if (failing && !signal.aborted) clearNotice();
        failing = false;
      }
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof SignedOut) throw error;
      failing = true;
      notice(`${error.message} Trying again.`, null);
    }
    setTimeout(run, 1000 * (failing ? Math.min(seconds, 2) : seconds));
  }
  queueMicrotask(run);
}
