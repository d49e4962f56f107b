// One message, or one group of near-duplicates, in the review list. Only opening a part of it changes its height.

import { post } from "./api.js";
import { Decision } from "./decision.js";
import { ago, el, fill, literal, number, prose, toast } from "./dom.js";
import { badge, content, why } from "./message.js";

const MOST_DOMAINS = 5;

const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const name = (text) => el("span", { class: "name hostile" }, literal(text));

function authorLine({ author, record }) {
  const labels = Object.entries(record ?? {}).filter(([, count]) => count);
  const history = labels.map(([label, count]) => `${number(count)} ${label}`).join(", ");
  return author && el("p", { class: "author note hostile" }, name(author), ` · ${history ? `labelled ${history}` : "no labels yet"}`);
}

/** Browsers have a clipboard only under HTTPS and on localhost. */
function copyButton(text) {
  const onclick = () => navigator.clipboard.writeText(text).then(() => toast("Copied"));
  return navigator.clipboard && el("button", { class: "copy", onclick }, "Copy the reasons");
}

export class Card {
  constructor(message, labels, view) {
    Object.assign(this, { message, labels, view });
    const { id, model, content: digest, group } = message;
    this.decision = new Decision({ id, model, content: digest, group: group ? true : undefined }, labels, view);
    this.decision.stored = message.stored;
    this.members = (group?.members ?? []).map(({ id }) => new Decision({ id, model, group: false }, labels, view));
    this.size = group && el("p", { class: "size" });
    this.body = el("div", { class: "body" }, content(message, labels));
    const flood = group?.flood && el("span", { class: "badge unsure" }, "flood");
    const select = () => view.select(this);
    this.node = el(
      "article",
      { class: "card", tabindex: -1, onfocusin: select, onclick: select },
      el("div", { class: "line" }, badge(message.verdict), flood, el("span", { class: "id hostile" }, id), ago(message.time)),
      authorLine(message),
      this.body,
      message.is_shortened && el("button", { class: "quiet whole", onclick: (event) => this.showWhole(event.target) }, "Show all the text"),
      group && this.groupPart(group),
      el("details", { class: "about" }, el("summary", {}, "Why, and rules"), why(message.why), copyButton(message.why.text), this.offers()),
      this.decision.node,
    );
    this.draw();
  }

  groupPart({ members }) {
    const sample = ({ author, text }) => el("div", { class: "sample" }, author && name(author), prose(text));
    const rows = members.map((member, n) => el("li", {}, sample(member), this.members[n].node));
    return el(
      "div",
      { class: "group" },
      this.size,
      el("div", { class: "samples" }, members.slice(0, 3).map(sample)),
      rows.length > 0 && el("details", {}, el("summary", {}, "Take one out, with its own label"), el("ul", {}, rows)),
    );
  }

  offers() {
    const { author, links, may_allow, model } = this.message;
    const domains = [...new Set(links.map((link) => link.domain).filter(Boolean))].slice(0, MOST_DOMAINS);
    const row = ([kind, value]) => {
      const button = (action, text) => el("button", { "aria-label": `${text} ${value}`, onclick: () => this.addRule({ model, action, kind, value }) }, text);
      return el("li", {}, el("span", { class: "note" }, kind), name(value), button("block", "Block"), may_allow && button("allow", "Allow"));
    };
    const subjects = [...(author ? [["author", author]] : []), ...domains.map((domain) => ["domain", domain])];
    return subjects.length > 0 && el("ul", { class: "offers" }, subjects.map(row));
  }

  async addRule(rule) {
    const { changed } = await post("rules", rule);
    const takeBack = () => post("rules", { ...rule, remove: true }).then(() => toast("Rule removed"));
    const text = `${rule.value} is ${changed ? "now" : "already"} ${rule.action}ed`;
    toast(el("span", {}, text), changed && el("button", { onclick: takeBack }, "Undo"));
  }

  async showWhole(button) {
    const { id, model } = this.message;
    const whole = await post("explain", { id, model });
    if (whole.content !== this.message.content) throw new Error("A newer message has this id now. Refresh to see it.");
    fill(this.body, content(whole, this.labels));
    button.remove();
  }

  /** Whether enough of it is on screen to be read. */
  get isInView() {
    const { top, bottom, height } = this.node.getBoundingClientRect();
    const from = document.querySelector("header").getBoundingClientRect().bottom;
    return Math.min(bottom, innerHeight) - Math.max(top, from) >= 0.6 * Math.min(height, innerHeight - from);
  }

  draw() {
    const { group } = this.message;
    // Once decided, a group keeps the size that it had.
    if (group && this.decision.stored?.state === "waiting") group.size = this.decision.stored.size;
    // The authors were counted when the card was made, and members may have left since.
    const authors = group?.authors > 0 && ` by ${counted(Math.min(group.authors, group.size), "author")}`;
    if (group) fill(this.size, el("strong", {}, counted(group.size, "message")), authors);
    for (const decision of [this.decision, ...this.members]) decision.draw();
  }
}
