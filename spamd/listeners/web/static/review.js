// Recent messages, the unsure first, each labelled with one key.

import { get, post } from "./api.js";
import { ago, el, empty, fill, menu, modelMenu, poll, toast } from "./dom.js";
import { badge, content, evidence } from "./message.js";

const LABEL_KEYS = { spam: "s", normal: "n" };
const keyOf = (label, labels) => LABEL_KEYS[label] ?? String(labels.indexOf(label) + 1);

class Card {
  constructor(message, labels, view) {
    Object.assign(this, { message, labels, view, now: null });
    this.name = { id: message.verdict.id, model: message.verdict.model };
    this.node = el("article", { class: "card", tabindex: -1, onfocus: () => view.select(this) });
    this.draw();
  }

  draw() {
    const { message, labels, now } = this;
    const open = this.view.selected === this;
    const button = (label) =>
      el(
        "button",
        { class: label === "spam" ? "spam" : "normal", "aria-pressed": String(message.learnt === label), onclick: () => this.view.label(this, label) },
        label,
        keyOf(label, labels).length === 1 && el("kbd", { "aria-hidden": "true" }, keyOf(label, labels)),
      );
    this.node.ariaCurrent = open ? "true" : null;
    this.node.classList.toggle("done", Boolean(message.learnt));
    fill(
      this.node,
      el("div", { class: "line" }, badge(message.verdict), el("span", { class: "id hostile" }, this.name.id), ago(message.time), el("span", { class: "actions" }, labels.map(button))),
      content(open && now ? now : message, labels),
      open && now && el("div", { class: "why" }, el("div", { class: "line" }, el("h3", {}, "The model now says"), badge(now.verdict)), evidence(now.verdict, labels, 6)),
    );
  }

  async explain() {
    this.now = await post("explain", this.name);
    this.redraw();
  }

  redraw() {
    const hadFocus = this.node.contains(document.activeElement);
    this.draw();
    if (hadFocus) this.node.focus({ preventScroll: true });
  }

  async teach(label) {
    await post("feedback", { ...this.name, ...(label ? { label } : { action: "forget" }) });
    this.message.learnt = label;
    this.now = null;
    this.redraw();
  }
}

class Section {
  constructor(title, unsure, view) {
    Object.assign(this, { unsure, view, cards: [], cursor: null });
    this.list = el("div");
    this.more = el("button", { class: "more", hidden: true, onclick: () => this.load() }, "Look further back");
    this.node = el("section", { hidden: true }, el("h2", {}, title), this.list, this.more);
  }

  async load() {
    this.more.disabled = true;
    const query = { ...this.view.filters(), unsure: this.unsure, cursor: this.cursor };
    const { messages, next } = await get("messages", query).finally(() => (this.more.disabled = false));
    if (this.unsure) messages.sort((a, b) => Boolean(a.learnt) - Boolean(b.learnt));
    const cards = messages.map((message) => new Card(message, this.view.labels(), this.view));
    this.cards.push(...cards);
    this.list.append(...cards.map((card) => card.node));
    this.cursor = next;
    this.more.hidden = !next;
    this.node.hidden = !this.cards.length && !next;
  }
}

class Review {
  sections = [];
  selected = null;
  undoable = [];
  queue = Promise.resolve();

  constructor(status, signal) {
    this.status = status;
    this.model = modelMenu(status, () => (this.fillLabels(), this.reload()));
    this.only = menu("Verdict", [], () => this.reload());
    this.search = el("input", { type: "search", placeholder: "Search text", "aria-label": "Search text", oninput: () => this.typed() });
    this.refresh = el("button", { onclick: () => this.reload() }, "Refresh");
    this.results = el("div");
    const hints = [["j", "next"], ["k", "previous"], ["s", "spam"], ["n", "normal"], ["u", "undo"], ["r", "refresh"], ["/", "search"]];
    this.node = [
      el("div", { class: "toolbar" }, this.search, this.model, this.only, this.refresh),
      el("p", { class: "keys" }, hints.map(([key, text]) => el("span", {}, el("kbd", {}, key), text))),
      this.results,
    ];
    this.fillLabels();
    this.reload();
    addEventListener("keydown", (event) => this.key(event), { signal });
    poll(signal, 4, () => this.lookForNew());
  }

  labels = () => Object.keys(this.status.models[this.model.value].examples);
  filters = () => ({ model: this.model.value, label: this.only.value, search: this.search.value });
  cards = () => this.sections.flatMap((section) => section.cards);

  fillLabels() {
    fill(this.only, el("option", { value: "" }, "All verdicts"), this.labels().map((value) => el("option", { value }, value)));
  }

  typed() {
    clearTimeout(this.typing);
    this.typing = setTimeout(() => this.reload(), 250);
  }

  async newestEntry() {
    return (await get("messages", { model: this.model.value, limit: 1 })).messages[0]?.verdict.entry;
  }

  async reload() {
    const sections = (this.loading = [new Section("Needs a look", true, this), new Section("Decided", false, this)]);
    const [newest] = await Promise.all([this.newestEntry(), ...sections.map((section) => section.load())]);
    if (this.loading !== sections) return;
    Object.assign(this, { sections, newest, selected: null });
    fill(this.refresh, "Refresh").classList.remove("primary");
    fill(this.results, !this.cards().length && this.nothing(), sections.map((section) => section.node));
    if (this.cards().length) this.select(this.cards()[0]);
  }

  nothing() {
    if (this.search.value || this.only.value) return empty("Nothing matches", el("p", {}, "No recent message fits these filters."));
    const command = el("code", {}, 'XADD spamd:messages * text "hello"');
    return empty("No messages yet", el("p", {}, "They appear here once they have a verdict. Send one with ", command, "."));
  }

  /** The list never moves under the reader: new messages wait behind the button. */
  async lookForNew() {
    if (this.refresh.classList.contains("primary") || (await this.newestEntry()) === this.newest) return;
    if (this.cards().length) fill(this.refresh, "New messages").classList.add("primary");
    else await this.reload();
  }

  select(card) {
    const previous = this.selected;
    if (previous === card) return;
    this.selected = card;
    previous?.draw();
    card.redraw();
    card.explain();
  }

  moveTo(card) {
    if (!card?.node.isConnected) return;
    this.select(card);
    card.node.focus({ preventScroll: true });
    card.node.scrollIntoView({ block: "nearest" });
  }

  move(step) {
    this.moveTo(this.cards()[this.cards().indexOf(this.selected) + step]);
  }

  /** Labels and undos go one after another, however fast the keys come. */
  inTurn(task) {
    const done = this.queue.then(task);
    this.queue = done.catch(() => {});
    return done.then(() => this.selected?.now ?? this.selected?.explain());
  }

  label(card, label) {
    this.inTurn(async () => {
      const before = card.message.learnt;
      if (before === label) return;
      await card.teach(label);
      this.undoable.push([card, before]);
      toast(`Learnt as ${label}`, el("button", { onclick: () => this.undo() }, "Undo"));
    });
  }

  undo() {
    this.inTurn(async () => {
      const [card, before] = this.undoable.at(-1) ?? [];
      if (!card) return toast("Nothing to undo");
      const shown = this.cards().find(({ name }) => name.id === card.name.id && name.model === card.name.model) ?? card;
      await shown.teach(before);
      this.undoable.pop();
      this.moveTo(shown);
      toast(before ? `Back to ${before}` : "Label taken back");
    });
  }

  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input, select")) {
      if (event.key === "Escape" || (event.key === "Enter" && event.target === this.search)) event.target.blur();
      return;
    }
    const label = this.labels().find((each) => keyOf(each, this.labels()) === event.key);
    const action = {
      j: () => this.move(1),
      k: () => this.move(-1),
      u: () => this.undo(),
      r: () => this.reload(),
      "/": () => this.search.focus(),
    }[event.key];
    if (label && this.selected && !event.repeat) {
      this.label(this.selected, label);
      this.move(1);
    } else if (action) {
      event.preventDefault();
      action();
    }
  }
}

export const review = (status, signal) => new Review(status, signal).node;
