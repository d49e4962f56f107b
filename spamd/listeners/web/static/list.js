// The cards on screen: the queue's, or those that a search finds. Cards are only ever added at the end.

import { get, post } from "./api.js";
import { Card } from "./card.js";
import { el } from "./dom.js";

const AHEAD = 6; // waiting cards to have ready; each is kept from the other moderators
const PAGE = 20;
const MOST_IDS = 200;

// It outlasts a reload, which would otherwise find its own cards held by somebody else.
const session = sessionStorage.getItem("spamd-session") ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
sessionStorage.removeItem("spamd-session"); // a duplicated tab must not inherit it
addEventListener("pagehide", () => sessionStorage.setItem("spamd-session", session));

export class List {
  cards = [];
  node = el("div", { class: "cards" });
  isLoading = true;
  wanted = PAGE;
  cursor = "";
  hasMoreWaiting = false;
  isAsked = false; // for more cards, by the reader
  counts = null;
  turn = Promise.resolve();

  /** Without a query for /v1/messages, it is the queue. */
  constructor(model, labels, query, view, signal) {
    Object.assign(this, { model, labels, query, view, signal });
  }

  get decisions() {
    return this.cards.flatMap((card) => [card.decision, ...card.members]);
  }

  get hasMore() {
    if (this.query) return this.cursor !== null;
    return this.hasMoreWaiting && this.counts.groups > this.cards.filter((card) => card.decision.isOpen).length;
  }

  /** One after another, so that an older answer never replaces a newer. */
  refresh() {
    const done = this.turn.then(async () => {
      while (this.query && this.cursor !== null && this.cards.length < this.wanted && !this.signal.aborted) await this.search();
      if (!this.signal.aborted) await this.readStored();
    });
    this.turn = done.catch(() => {});
    return done;
  }

  more() {
    Object.assign(this, { isLoading: true, wanted: this.cards.length + PAGE, isAsked: true });
    return this.refresh();
  }

  async search() {
    const { messages, next } = await get("messages", { ...this.query, model: this.model, limit: PAGE, cursor: this.cursor });
    this.cursor = next;
    // These cards come with what is stored, so the keys need not wait for another answer.
    this.isLoading = next !== null && this.cards.length + messages.length < this.wanted;
    this.add(messages);
  }

  async readStored() {
    const over = new Set(this.decisions.map(({ pending }) => pending).filter((pending) => pending?.isOver));
    const ahead = this.cards.filter((card) => card.decision.isOpen && card.node.getBoundingClientRect().bottom > 0);
    const more = this.query ? 0 : this.isAsked ? AHEAD : Math.max(AHEAD - ahead.length, 0);
    this.isAsked = false;
    const { stored, cards, taken, ...counts } = await post("review", { model: this.model, session, ids: this.nearestIds(), more });
    const byId = new Map(stored.map((each) => [each.id, each]));
    for (const decision of this.decisions) {
      const { id } = decision.target;
      if (byId.has(id)) Object.assign(decision, { stored: byId.get(id), taken: taken.includes(id) });
      if (over.has(decision.pending)) decision.pending = null;
    }
    for (const card of this.cards) card.draw();
    if (more) this.hasMoreWaiting = cards.length === more;
    Object.assign(this, { counts, isLoading: false });
    this.add(cards);
  }

  nearestIds() {
    const distance = new Map(this.cards.map((card) => [card, Math.abs(card.node.getBoundingClientRect().top)]));
    const near = this.cards.toSorted((a, b) => distance.get(a) - distance.get(b)).slice(0, MOST_IDS / 2);
    const decisions = [...near.map((card) => card.decision), ...near.flatMap((card) => card.members)];
    return [...new Set(decisions.map(({ target }) => target.id))].slice(0, MOST_IDS);
  }

  add(messages) {
    if (this.signal.aborted) return;
    for (const message of messages) {
      if (this.cards.some((card) => card.message.id === message.id && card.message.content === message.content)) continue;
      this.cards.push(new Card(message, this.labels, this.view));
      this.node.append(this.cards.at(-1).node);
    }
    this.view.draw();
  }
}
