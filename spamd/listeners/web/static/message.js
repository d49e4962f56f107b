// One message and its verdict, as text.

import { direction, el, literal, note, written } from "./dom.js";

const FULL_TINT = 0.8; // log odds at which a word has its strongest colour
const MOST_LISTED = 5;

export const kindOf = (label) => (label === "spam" ? "spam" : "normal");

const signed = (value, digits) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`;

const MEASURES = { length: "its length", tokens: "its number of words", capitals: "its share of capitals", digits: "its number of digits", longest: "its longest word" };
const PHRASES = {
  prefix: (start) => `${start}…`,
  part: (letters) => `…${letters}…`,
  first: (word) => `starts with ${word}`,
  last: (word) => `ends with ${word}`,
  shape: (shape) => `a number like ${shape}`,
  subject: (words) => `subject: ${words}`,
  mail: (words) => `headers: ${words}`,
  disguise: (kind) => `disguise: ${kind}`,
};

/** A feature's name in plain words. */
export function describe(name) {
  const [, family, rest] = name.match(/^([a-z]+):(.+)$/s) ?? [];
  if (Object.hasOwn(MEASURES, family)) return MEASURES[family];
  if (Object.hasOwn(PHRASES, family)) return PHRASES[family](rest);
  return /[\p{L}\p{N}]/u.test(name) ? name : `“${name}”`;
}

/** The class that colours a weight. Without a spam label, weights are for or against the winner. */
const side = (weight, labels) => (weight > 0 === labels.includes("spam") ? "spam" : "normal");

export function badge(verdict) {
  const kind = verdict.unsure ? "unsure" : kindOf(verdict.label);
  return [
    el("span", { class: `badge ${kind}` }, verdict.unsure ? `${verdict.label}?` : verdict.label),
    el("span", { class: "score", title: `Log odds. Probability ${verdict.probability.toFixed(3)}` }, signed(verdict.score, 1)),
  ];
}

/** Pieces of text, split where a line ends. */
function lines(pieces) {
  const found = [[]];
  for (const [text, weight] of pieces) {
    for (const part of text.split(/(?<=\n)/)) {
      found.at(-1).push([part, weight]);
      if (part.endsWith("\n")) found.push([]);
    }
  }
  return found.filter((line) => line.some(([text]) => text.trim()));
}

/** Each paragraph has its own direction, and the words that weigh are tinted. */
function paragraphs(pieces, labels) {
  const strongest = pieces.reduce((most, [, weight]) => Math.max(most, Math.abs(weight)), 0);
  const full = Math.min(Math.max(strongest, 0.15), FULL_TINT);
  const tinted = ([text, weight]) => {
    const word = text.trimStart();
    if (!word || Math.abs(weight) < full / 4) return written(text);
    const tint = `${Math.round(38 * Math.min(Math.abs(weight) / full, 1))}%`;
    const mark = el("mark", { class: side(weight, labels), title: signed(weight, 2), "--tint": tint }, written(word));
    return [text.slice(0, text.length - word.length), mark];
  };
  return lines(pieces).map((line) => el("p", { dir: direction(line.map(([text]) => text).join("")) }, line.map(tinted)));
}

/** A few rows, and the others one click away. */
function listed(kind, title, rows) {
  const list = (some) => el("ul", { "aria-label": title }, some.map((row) => el("li", {}, row)));
  const rest = rows.slice(MOST_LISTED);
  const more = rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more`), list(rest));
  return rows.length > 0 && el("div", { class: `listed ${kind}` }, el("span", { class: "note" }, title), el("div", {}, list(rows.slice(0, MOST_LISTED)), more));
}

/** The domain comes first, since a target can be written to look like another's. */
const link = ({ target, domain }) => [domain && el("b", {}, literal(domain)), target !== domain && [" ", literal(target)]];

export function content({ sender, subject, text, is_shortened: isShortened, features, links = [], attachments = [] }, labels) {
  const values = Object.entries(features).slice(0, 30);
  return [
    sender && el("p", { class: "sender hostile" }, literal(sender)),
    subject.length > 0 && el("div", { class: "subject hostile" }, paragraphs(subject, labels)),
    text.length > 0 && el("div", { class: "text hostile" }, paragraphs(text, labels), isShortened && note("…")),
    values.length > 0 && el("p", { class: "chips" }, values.map((pair) => literal(pair.join(": ")))),
    !(text.length || subject.length || values.length) && note("No text"),
    listed("links", "Links", links.map(link)),
    listed("attachments", "Files", attachments.map(literal)),
  ];
}

/** A verdict in sentences, each with its part of the score. */
export function why({ summary, parts, score }) {
  const row = (text, value) => el("li", {}, el("span", { class: "hostile" }, text), el("span", { class: "score" }, signed(value, 1)));
  const rows = parts.map((part) => row(part.text, part.score));
  return el("div", { class: "reasons" }, el("p", { class: "hostile" }, summary), rows.length > 0 && el("ul", {}, rows, row("Score", score)));
}

/** Rows of a name, a bar and a figure. Each is [name, size, figure, class]. */
export function bars(rows) {
  const longest = Math.max(...rows.map(([, size]) => size), 1e-9);
  const row = ([name, size, figure, kind]) =>
    el(
      "li",
      {},
      el("span", { class: "hostile", dir: "auto" }, name),
      el("span", { class: `bar ${kind}`, "--length": `${(100 * size) / longest}%` }),
      el("span", { class: "score" }, figure),
    );
  return el("ul", { class: "bars" }, rows.map(row));
}

export function evidence(verdict, labels, most) {
  const strongest = Object.entries(verdict.evidence).sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));
  if (!strongest.length) return note("The model knows nothing that speaks either way.");
  return bars(strongest.slice(0, most).map(([name, weight]) => [describe(name), Math.abs(weight), signed(weight, 2), side(weight, labels)]));
}
