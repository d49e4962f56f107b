// Paste a text, give features or drop a mail, and see the verdict with its reasons.

import { Refused, SignedOut, post, postMail } from "./api.js";
import { direction, el, empty, fill, modelMenu, sentence } from "./dom.js";
import { badge, content, evidence, why } from "./message.js";
import { keepFresh } from "./notice.js";

/** From a JSON object, or from lines of `name = value`. */
function features(text) {
  if (text.trimStart().startsWith("{")) {
    try {
      return JSON.parse(text);
    } catch {
      throw new Refused("This is not complete JSON yet.");
    }
  }
  const pairs = text.split("\n").filter((line) => line.trim()).map((line) => line.match(/^([^=]+)=(.*)$/));
  if (pairs.includes(null)) throw new Refused("Write each feature on its own line, as `name = value`.");
  return Object.fromEntries(pairs.map(([, name, value]) => [name.trim(), value.trim()]));
}

function card(answer, labels) {
  const advice = answer.verdict.unsure ? "Unsure: a person should look." : "Sure enough to act on.";
  return el(
    "article",
    { class: "card trial", "aria-current": "true" },
    el("div", { class: "line" }, badge(answer.verdict), el("span", { class: "note" }, advice)),
    content(answer, labels),
    el("div", { class: "why" }, why(answer.why)),
    el("div", { class: "why" }, el("h3", {}, "Evidence"), evidence(answer.verdict, labels, 12)),
  );
}

export function tryIt(status, signal) {
  let mail = null;
  let asked = 0;
  let isUnanswered = false;
  let typing;
  const result = el("div", { "aria-live": "polite" });
  const model = modelMenu(status, fit);
  const text = el("textarea", { rows: 5, dir: "auto", oninput: typed });
  const file = el("input", { type: "file", accept: ".eml,message/rfc822", hidden: true, onchange: () => open(file.files[0]) });
  const choose = [el("button", { onclick: () => file.click() }, "Open an .eml file"), el("span", { class: "note" }, "or drop one anywhere")];
  const readsFeatures = () => status.models[model.value].estimator === "categorical";

  function fit() {
    text.ariaLabel = readsFeatures() ? "Features" : "Message";
    text.placeholder = readsFeatures() ? "One feature a line, such as\ncountry = NZ" : "Type or paste a message";
    for (const node of choose) node.hidden = readsFeatures();
    if (readsFeatures()) mail = null;
    ask();
  }

  function typed() {
    mail = null;
    text.dir = direction(text.value);
    asked++;
    result.ariaBusy = "true";
    clearTimeout(typing);
    typing = setTimeout(ask, 150);
  }

  function open(chosen) {
    if (!chosen || readsFeatures()) return;
    [mail, text.value, text.dir, file.value] = [chosen, "", "auto", ""];
    ask();
  }

  async function answer() {
    if (!mail && !text.value.trim()) {
      return empty("See why", el("p", {}, "The verdict appears as you type, with what decided. Nothing here is kept or learnt."));
    }
    const name = { model: model.value };
    const labels = Object.keys(status.models[model.value].examples);
    if (mail) return card(await postMail("explain", name, mail), labels);
    return card(await post("explain", readsFeatures() ? { ...name, features: features(text.value) } : { ...name, text: text.value }), labels);
  }

  /** A failure takes the place of the verdict, which was another text's. */
  async function ask() {
    const turn = ++asked;
    [isUnanswered, result.ariaBusy] = [false, "true"];
    const shown = await answer().catch((error) => {
      if (error instanceof SignedOut) throw error;
      if (turn === asked) isUnanswered = !(error instanceof Refused);
      return empty("No verdict", el("p", { class: "hostile" }, sentence(error.message), isUnanswered && " Trying again."));
    });
    if (turn === asked) fill(result, shown).ariaBusy = null;
  }

  addEventListener("dragover", (event) => event.preventDefault(), { signal });
  addEventListener("drop", (event) => (event.preventDefault(), open(event.dataTransfer.files[0])), { signal });
  keepFresh(signal, 2, () => isUnanswered && ask());
  fit();
  return [text, el("div", { class: "toolbar" }, choose, model, file), result];
}
