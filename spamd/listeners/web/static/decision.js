// What is stored for one message, and the buttons that change it. Its size never changes, so nothing moves.

import { ago, el, fill } from "./dom.js";

/** The label's key, if it has one. */
export function keyOf(label, labels) {
  const place = labels.indexOf(label) + 1;
  return label === "spam" || label === "normal" ? label[0] : place <= 9 && String(place);
}

function inWords({ state, label, by, time }) {
  const [who, when] = [by && ` by ${by}`, time && [" · ", ago(time)]];
  return {
    waiting: "Waiting",
    labelled: [label, who, when],
    grouped: [label, who, ", with its group", when],
    revised: [label, ": the model is now sure"],
    ruled: [label, " by a rule"],
    none: "No label",
  }[state];
}

export class Decision {
  stored = null;
  taken = false;
  /** A change that `stored` does not show yet, as {label, isOver}. */
  pending = null;

  /** `target` names the message as /v1/feedback takes it. */
  constructor(target, labels, view) {
    Object.assign(this, { target, labels, view });
    const once = (action) => (event) => event.detail > 1 || action();
    this.buttons = labels.map((label) => {
      const key = target.group !== false && keyOf(label, labels);
      const attributes = { class: label === "spam" ? "spam" : "normal", onclick: once(() => this.label(label)) };
      return el("button", attributes, el("span", {}, label), key && el("kbd", { "aria-hidden": "true" }, key));
    });
    this.state = el("span", { class: "state hostile" });
    this.remove = el("button", { class: "quiet remove", onclick: once(() => this.forget()) });
    const outcome = el("span", { class: "stored" }, this.state, this.remove);
    this.node = el("div", { class: "decision" }, el("span", { class: "actions" }, this.buttons), outcome);
    this.draw();
  }

  get isOpen() {
    return this.stored?.state === "waiting" && !this.taken && !this.pending;
  }

  /** The id whose label decided this message, if a person's did. */
  get decider() {
    return { labelled: this.target.id, grouped: this.stored?.decider }[this.stored?.state];
  }

  label(label) {
    const current = this.pending ? this.pending.label : this.stored?.state === "labelled" && this.stored.label;
    if (label !== current) this.view.change(this, { ...this.target, label, seen: this.stored?.seen });
  }

  forget() {
    this.view.change(this, { id: this.decider, model: this.target.model, action: "forget", seen: this.stored.seen });
  }

  draw() {
    const { stored, pending } = this;
    const held = this.taken && stored?.state === "waiting";
    fill(this.state, pending ? "Saving…" : held ? "Another moderator has this" : stored && inWords(stored));
    this.state.title = this.state.textContent;
    this.node.dataset.state = pending ? "saving" : (stored?.state ?? "");
    fill(this.remove, stored?.state === "grouped" ? "Remove for all" : "Remove");
    this.remove.disabled = Boolean(pending || !this.decider);
    this.buttons.forEach((button, n) => {
      button.ariaPressed = String(Boolean(this.decider) && stored.label === this.labels[n]);
      button.classList.toggle("saving", pending?.label === this.labels[n]);
    });
  }
}
