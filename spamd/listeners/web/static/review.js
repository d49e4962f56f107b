// Recent messages, the unsure first, each labelled with one key.

import { get, post } from "./api.js";
import { Card, keyOf } from "./card.js";
import { el, empty, fill, menu, modelMenu, poll, toast } from "./dom.js";

const undoable = []; // it outlasts a visit to another view

class Section {
  constructor(title, waiting, view) {
    Object.assign(this, { waiting, view, cards: [], cursor: null });
    this.list = el("div");
    this.more = el("button", { class: "more", hidden: true, onclick: () => this.load() }, "Look further back");
    this.node = el("section", { hidden: true }, el("h2", {}, title), this.list, this.more);
  }

  async load() {
    this.more.disabled = true;
    const query = { ...this.view.filters(), waiting: this.waiting, cursor: this.cursor };
    const { messages, next } = await get("messages", query).finally(() => (this.more.disabled = false));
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
  queue = Promise.resolve();

  constructor(status, signal) {
    this.status = status;
    this.model = modelMenu(status, () => (this.fillLabels(), this.chosen(this.model)));
    this.only = menu("Verdict", [], () => this.chosen(this.only));
    this.search = el("input", { type: "search", placeholder: "Search text", "aria-label": "Search text", oninput: () => this.typed() });
    this.refresh = el("button", { onclick: () => this.reload() }, "Refresh");
    this.results = el("div");
    this.hints = el("p", { class: "keys" });
    this.node = [
      el("div", { class: "toolbar" }, this.search, this.model, this.only, this.refresh),
      this.hints,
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
    const labels = this.labels().map((label) => [keyOf(label, this.labels()), label]).filter(([key]) => key.length === 1);
    const hints = [["j", "next"], ["k", "previous"], ...labels, ["u", "undo"], ["r", "refresh"], ["/", "search"]];
    fill(this.hints, hints.map(([key, text]) => el("span", {}, el("kbd", {}, key), text)));
  }

  /** Letters must go on labelling, not pick another entry of the menu. */
  chosen(menu) {
    menu.blur();
    this.reload();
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
    const [newest] = await Promise.all([this.newestEntry(), ...sections.map((section) => section.load())]).catch((error) => {
      Object.assign(this, { sections: [], selected: null, newest: null });
      fill(this.results, empty("Not available", el("p", {}, error.message)));
      throw error;
    });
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
    card.draw();
    card.explain();
  }

  moveTo(card) {
    if (!card?.node.isConnected) return;
    this.select(card);
    card.node.focus({ preventScroll: true });
    card.node.scrollIntoView({ block: "nearest" });
  }

  async move(step) {
    const from = this.selected;
    const section = this.sections.find(({ cards }) => cards.at(-1) === from);
    if (step > 0 && section?.cursor && !section.more.disabled) await section.load();
    this.moveTo(this.cards()[this.cards().indexOf(from) + step]);
  }

  /** Labels and undos go one after another, however fast the keys come. */
  inTurn(task) {
    const done = this.queue.then(task);
    this.queue = done.catch(() => {});
    return done.then(() => this.selected?.explain());
  }

  label(card, label) {
    this.inTurn(async () => {
      const { content, learnt } = card.message;
      const { undo } = await post("feedback", { ...card.name, label, content, undoable: true }).catch((error) => {
        this.moveTo(card);
        throw error;
      });
      undoable.push({ undo, name: card.name, learnt });
      card.show(label);
      toast(`Learnt as ${label}`, el("button", { onclick: () => this.undo() }, "Undo"));
    });
  }

  undo() {
    this.inTurn(async () => {
      if (!undoable.length) return toast("Nothing to undo");
      await post("feedback", { undo: undoable.at(-1).undo });
      const { name, learnt } = undoable.pop();
      const card = this.cards().find((each) => each.name.id === name.id && each.name.model === name.model);
      card?.show(learnt);
      this.moveTo(card);
      toast(learnt ? `Back to ${learnt}` : "Label taken back");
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
