// Paste a text or drop a mail, and see the verdict with its evidence.

import { post, postMail } from "./api.js";
import { el, empty, fill, modelMenu } from "./dom.js";
import { badge, content, evidence } from "./message.js";

export function tryIt(status, signal) {
  let mail = null;
  let asked = 0;
  let typing;
  const result = el("div", { "aria-live": "polite" });
  const model = modelMenu(status, ask);
  const text = el("textarea", { rows: 5, dir: "auto", "aria-label": "Message", placeholder: "Type or paste a message", oninput: typed });
  const file = el("input", { type: "file", accept: ".eml,message/rfc822", hidden: true, onchange: () => open(file.files[0]) });

  function typed() {
    mail = null;
    clearTimeout(typing);
    typing = setTimeout(ask, 150);
  }

  function open(chosen) {
    if (!chosen) return;
    [mail, text.value, file.value] = [chosen, "", ""];
    ask();
  }

  async function ask() {
    const turn = ++asked;
    if (!mail && !text.value) {
      return fill(result, empty("See why", el("p", {}, "The verdict appears as you type, with the words that decided. Nothing here is kept or learnt.")));
    }
    const asking = mail ? postMail("explain", { model: model.value }, mail) : post("explain", { model: model.value, text: text.value });
    const answer = await asking.catch((error) => (fill(result), Promise.reject(error)));
    if (turn !== asked) return;
    const labels = Object.keys(status.models[model.value].examples);
    const advice = answer.verdict.unsure ? "Unsure: a person should look." : "Sure enough to act on.";
    fill(
      result,
      el(
        "article",
        { class: "card", "aria-current": "true" },
        el("div", { class: "line" }, badge(answer.verdict), el("span", { class: "note" }, advice)),
        content(answer, labels),
        el("div", { class: "why" }, el("h3", {}, "Evidence"), evidence(answer.verdict, labels, 12)),
      ),
    );
  }

  addEventListener("dragover", (event) => event.preventDefault(), { signal });
  addEventListener("drop", (event) => (event.preventDefault(), open(event.dataTransfer.files[0])), { signal });
  ask();
  const choose = el("button", { onclick: () => file.click() }, "Open an .eml file");
  return [text, el("div", { class: "toolbar" }, choose, el("span", { class: "note" }, "or drop one anywhere"), model, file), result];
}
