// The queue, or a search of the retained messages, each card decided with one key.

import { keyOf } from "./decision.js";
import { command, el, empty, fill, menu, modelMenu, note, number, toast } from "./dom.js";
import { List } from "./list.js";
import { clearNotice, hasNotice, keepFresh } from "./notice.js";
import { save, undoLatest } from "./saving.js";

const REFRESH_SECONDS = 2;
const TYPING_SECONDS = 0.25;

class Review {
  selected = null;
  hasLeftQueue = false;

  constructor(status, signal) {
    Object.assign(this, { status, signal });
    this.model = modelMenu(status, () => (this.fitModel(), this.chosen(this.model)));
    this.show = menu("Show", [], () => this.chosen(this.show));
    const hint = "Search by id or text";
    this.search = el("input", { type: "search", dir: "auto", placeholder: hint, "aria-label": hint, oninput: () => this.typed() });
    [this.count, this.hints] = [el("h1", { class: "count" }), el("p", { class: "keys" })];
    [this.results, this.end] = [el("div"), el("div", { class: "end" })];
    this.more = el("button", { class: "more", onclick: () => this.loadMore() }, "Show more");
    const toolbar = el("div", { class: "toolbar" }, this.search, this.model, this.show, el("button", { onclick: () => this.load() }, "Refresh"));
    this.node = [toolbar, el("div", { class: "summary" }, this.count, this.hints), this.results, this.more, this.end];
    this.fitModel();
    this.load();
    addEventListener("keydown", (event) => this.key(event), { signal });
  }

  fitModel() {
    const labels = (this.labels = Object.keys(this.status.models[this.model.value].examples));
    const choices = [["queue", "Waiting"], ["", "All messages"], ...labels.map((label) => [`=${label}`, `Verdict: ${label}`])];
    fill(this.show, choices.map(([value, text]) => el("option", { value }, text)));
    const keys = labels.map((label) => [keyOf(label, labels), label]).filter(([key]) => key);
    const hints = [["j", "next"], ["k", "previous"], ...keys, ["u", "undo"], ["/", "search"]];
    fill(this.hints, hints.map(([key, text]) => el("span", {}, el("kbd", {}, key), text)));
  }

  /** Letters must go on labelling, not pick another entry of the menu. */
  chosen(menu) {
    menu.blur();
    this.hasLeftQueue = false;
    if (this.show.value === "queue") this.search.value = "";
    this.load();
  }

  /** A search goes through all messages, so the menu says so until the search is emptied. */
  typed() {
    const isSearch = Boolean(this.search.value.trim());
    if (isSearch && this.show.value === "queue") [this.show.value, this.hasLeftQueue] = ["", true];
    else if (!isSearch && this.hasLeftQueue) [this.show.value, this.hasLeftQueue] = ["queue", false];
    this.load(TYPING_SECONDS);
  }

  /** The old cards go at once, so that no key or click reaches one that is about to be replaced. */
  load(delay = 0) {
    this.loading?.abort();
    this.loading = new AbortController();
    const signal = AbortSignal.any([this.signal, this.loading.signal]);
    const [search, show] = [this.search.value.trim(), this.show.value];
    const query = show === "queue" ? null : { search, label: show.slice(1) };
    const list = (this.list = new List(this.model.value, this.labels, query, this, signal));
    this.selected = null;
    fill(this.results, list.node);
    scrollTo(0, 0);
    this.draw();
    const refresh = async () => {
      const isFirst = !list.counts;
      await list.refresh();
      // A card that turns up later is not selected, since a key may be on its way that was not meant for it.
      if (isFirst && !query && !signal.aborted && list.cards.length) this.select(list.cards[0]);
    };
    setTimeout(keepFresh, 1000 * delay, signal, REFRESH_SECONDS, refresh);
  }

  loadMore() {
    this.list.more().catch(() => {}); // the next refresh goes on with it, and reports a failure
    this.draw();
  }

  draw() {
    const { counts, query, isLoading, hasMore } = this.list;
    const inGroups = counts?.groups < counts?.waiting && el("span", { class: "note" }, ` as ${number(counts.groups)} card${counts.groups > 1 ? "s" : ""}`);
    fill(this.count, counts ? [`${number(counts.waiting)} waiting`, inGroups] : "Review");
    this.more.hidden = isLoading || !hasMore;
    const end = el("div", {}, isLoading ? note(query ? "Searching…" : "Loading…") : !hasMore && this.ending());
    // Drawing the same again would drop the reader's selection of a command.
    if (end.textContent !== this.end.textContent) fill(this.end, end);
  }

  ending() {
    const { cards, counts, query, model } = this.list;
    if (query) return cards.length ? note("No more messages.") : empty("Nothing matches", el("p", {}, "No retained message fits."));
    if (cards.some((card) => card.decision.isOpen || card.decision.pending)) return note("New messages appear here.");
    if (counts.waiting) return empty("Nothing for you now", el("p", {}, "Other moderators have the messages that wait."));
    if (cards.length) return empty("All done", el("p", {}, "New messages appear here."));
    const { prefix, models } = this.status;
    const send = el("code", {}, `XADD ${prefix}:messages * ${model === "default" ? "" : `model ${model} `}text "hello"`);
    const advice = (text, code) => el("p", {}, text, el("br"), code);
    return empty(
      "Nothing waits",
      advice("Messages that the model is unsure of appear here. To send one, give Redis", send),
      models[model].untrained && advice("The model has too few examples. Teach it from a file of yours with", command(this.status, model, "train comments.csv")),
    );
  }

  select(card) {
    if (this.selected) this.selected.node.ariaCurrent = null;
    this.selected = card;
    if (card) card.node.ariaCurrent = "true";
  }

  moveTo(card) {
    this.select(card);
    card.node.focus({ preventScroll: true });
    card.node.scrollIntoView({ block: "nearest" });
  }

  /** From the selected card, or else from what the reader has scrolled to. */
  move(step) {
    const { cards, hasMore, isLoading } = this.list;
    const inView = cards.filter((card) => card.isInView);
    const start = step < 0 ? inView.at(-1) : (inView.find((card) => card.decision.isOpen) ?? inView[0]);
    const card = inView.includes(this.selected) ? cards[cards.indexOf(this.selected) + step] : (start ?? this.selected ?? cards.at(-1));
    if (card) this.moveTo(card);
    else if (step > 0 && hasMore && !isLoading) this.loadMore();
  }

  /** The selection moves with the key, and never with an answer, so each key goes to the card that was seen. */
  labelSelected(label) {
    const [card, { cards, query, isLoading }] = [this.selected, this.list];
    if (isLoading || hasNotice()) return;
    if (!card?.isInView) return toast("Select a card first, with j or a click");
    const { decider, stored } = card.decision;
    if (!query && decider && stored.by !== this.status.me.name) return toast("Somebody else has decided this. A click changes it.");
    card.decision.label(label);
    const next = cards.slice(cards.indexOf(card) + 1).find((each) => query || each.decision.isOpen);
    if (next) return this.moveTo(next);
    this.select(null);
    document.activeElement.blur();
  }

  async change(decision, body) {
    await this.showSaving(decision, save(body), body.label);
    const undo = el("button", { onclick: (event) => event.detail > 1 || this.undo() }, "Undo");
    toast(body.label ? `Labelled ${body.label}` : "Label removed", undo);
  }

  async undo() {
    const step = undoLatest();
    if (!step) return toast("Nothing to undo");
    const isIt = ({ target }) => target.id === step.id && target.model === step.model;
    const card = this.list.cards.find(({ decision, members }) => isIt(decision) || members.some(isIt));
    if (card) this.moveTo(card);
    await this.showSaving(this.list.decisions.find(isIt), step.done);
    toast("Taken back");
  }

  async showSaving(decision, saving, label) {
    const pending = { label, isOver: false };
    if (decision) Object.assign(decision, { pending }).draw();
    try {
      await saving;
    } finally {
      pending.isOver = true;
      this.list.refresh().catch(() => {}); // the next refresh reports a failure
    }
  }

  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input, select")) {
      if (event.key === "Escape" || (event.key === "Enter" && event.target === this.search)) event.target.blur();
      return;
    }
    const key = event.key.toLowerCase();
    const repeatable = { j: () => this.move(1), k: () => this.move(-1) };
    const once = { u: () => this.undo(), r: () => this.load(), "/": () => this.search.focus(), escape: () => clearNotice() };
    for (const label of this.labels) once[keyOf(label, this.labels)] = () => this.labelSelected(label);
    const action = repeatable[key] ?? (event.repeat ? null : once[key]);
    if (!action) return;
    event.preventDefault();
    action();
  }
}

export const review = (status, signal) => new Review(status, signal).node;
