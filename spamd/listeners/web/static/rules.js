// What is always allowed or blocked.

import { get, post } from "./api.js";
import { ago, el, empty, fill, literal, menu, modelMenu, note, number, panel, prose, searchBox } from "./dom.js";
import { clearNotice, keepFresh } from "./notice.js";

const PAGE = 50;
const EXAMPLES = { domain: "gifts.example", author: "A name or an address", phrase: "free followers" };

export function rules(status, signal) {
  let stored = []; // the newest first
  let shown = PAGE;
  let asked = 0;
  const [results, outcome] = [el("div"), el("p", { class: "note outcome", role: "status" })];
  const model = modelMenu(status, () => (fill(results), fill(outcome), load()));
  const search = searchBox("Search rules", () => ((shown = PAGE), draw()));
  const action = menu("Action", [["block", "Block"], ["allow", "Allow"]]);
  const kind = menu("Kind", Object.keys(EXAMPLES).map((name) => [name, name]), () => (value.placeholder = EXAMPLES[kind.value]));
  const value = el("input", { required: true, dir: "auto", "aria-label": "Value", placeholder: EXAMPLES.domain });
  const form = el("form", { class: "toolbar", onsubmit: add }, action, kind, value, el("button", { class: "primary" }, "Add"));
  const adding = panel("Add a rule", form, note("A rule holds at once. Block wins over allow, and no allow rule helps a mail, whose sender can be forged."));

  async function load() {
    const turn = ++asked;
    adding.hidden = search.hidden = !("spam" in status.models[model.value].examples);
    if (adding.hidden) return fill(results, empty("No rules here", el("p", {}, "This model has no label spam, so there is nothing to allow or block.")));
    const answer = await get("rules", { model: model.value });
    if (turn !== asked) return;
    stored = answer.reverse();
    draw();
  }

  async function change(rule, remove) {
    fill(outcome);
    const { changed } = await post("rules", { model: model.value, action: rule.action, kind: rule.kind, value: rule.value, remove });
    const what = remove ? (changed ? "Removed" : "Already removed") : changed ? "Added" : "Already there";
    const undo = remove && changed && el("button", { class: "quiet undo", onclick: () => change(rule, false) }, "Undo");
    clearNotice();
    fill(outcome, el("span", {}, `${what}: ${rule.action} ${rule.kind} `, literal(rule.value)), undo);
    await load();
  }

  async function add(event) {
    event.preventDefault();
    const typed = value.value;
    await change({ action: action.value, kind: kind.value, value: typed }, false);
    if (value.value === typed) value.value = "";
  }

  function row(rule) {
    const value = rule.kind === "phrase" ? prose(rule.value, "value") : el("p", { class: "value" }, literal(rule.value));
    const origin = note(rule.kind, rule.by && [" · by ", literal(rule.by)], rule.time > 0 && [" · ", ago(rule.time)]);
    // A double click must not remove the rule that moves up.
    const onclick = (event) => event.detail > 1 || change(rule, true);
    return el(
      "li",
      {},
      el("span", { class: `badge ${rule.action === "block" ? "spam" : "normal"}` }, rule.action),
      el("div", {}, value, origin),
      el("button", { "aria-label": `Remove ${rule.action} ${rule.kind} ${rule.value}`, onclick }, "Remove"),
    );
  }

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = stored.filter((rule) => {
      const text = `${rule.action} ${rule.kind} ${rule.value} ${rule.by ?? ""}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
    if (!stored.length) return fill(results, empty("No rules yet", el("p", {}, "Add one above, or from a message in Review.")));
    if (!found.length) return fill(results, empty("Nothing matches", el("p", {}, "No rule has these words.")));
    fill(
      results,
      panel(`${number(found.length)} ${found.length > 1 ? "rules" : "rule"}`, el("ul", { class: "rules" }, found.slice(0, shown).map(row))),
      found.length > shown && el("button", { class: "more", onclick: () => ((shown += PAGE), draw()) }, "Show more"),
    );
  }

  keepFresh(signal, 2, () => results.hasChildNodes() || load());
  return [adding, outcome, el("div", { class: "toolbar" }, search, model), results];
}
