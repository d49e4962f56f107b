// One message in the review list.

import { post } from "./api.js";
import { ago, el, fill } from "./dom.js";
import { badge, content, evidence } from "./message.js";

export const keyOf = (label, labels) => ({ spam: "s", normal: "n" })[label] ?? String(labels.indexOf(label) + 1);

export class Card {
  now = null;

  constructor(message, labels, view) {
    Object.assign(this, { message, labels, view });
    this.name = { id: message.verdict.id, model: message.verdict.model };
    this.buttons = labels.map((label) =>
      el(
        "button",
        { class: label === "spam" ? "spam" : "normal", onclick: () => view.label(this, label) },
        label,
        keyOf(label, labels).length === 1 && el("kbd", { "aria-hidden": "true" }, keyOf(label, labels)),
      ),
    );
    const id = el("span", { class: "id hostile" }, this.name.id);
    const line = el("div", { class: "line" }, badge(message.verdict), id, ago(message.time), el("span", { class: "actions" }, this.buttons));
    this.body = el("div", { class: "body" });
    this.node = el("article", { class: "card", tabindex: -1, onfocusin: () => view.select(this), onclick: () => view.select(this) }, line, this.body);
    // A press must not open this card and close the one above, which would move the button away.
    for (const button of this.buttons) button.addEventListener("mousedown", (event) => event.preventDefault());
    this.draw();
  }

  draw() {
    const { message, labels } = this;
    const open = this.view.selected === this;
    const now = open && this.now;
    this.node.ariaCurrent = open ? "true" : null;
    this.node.classList.toggle("done", Boolean(message.learnt));
    this.buttons.forEach((button, n) => (button.ariaPressed = String(message.learnt === labels[n])));
    const why = now && [el("div", { class: "line" }, el("h3", {}, "The model now says"), badge(now.verdict)), evidence(now.verdict, labels, 6)];
    fill(this.body, content(now || message, labels), why && el("div", { class: "why" }, why));
  }

  async explain() {
    const now = await post("explain", this.name);
    if (now.content !== this.message.content) return; // its id has been used again
    this.now = now;
    this.draw();
  }

  show(learnt) {
    this.message.learnt = learnt;
    this.draw();
  }
}
