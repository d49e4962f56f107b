// One message and its verdict, as text.

import { el } from "./dom.js";

const FULL_TINT = 0.8; // log odds at which a word has its strongest colour

const signed = (value, digits) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`;

const MEASURES = { length: "its length", tokens: "its number of words", capitals: "its share of capitals", digits: "its number of digits", longest: "its longest word" };
const PHRASES = {
  prefix: (start) => `${start}…`,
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
  const kind = verdict.unsure ? "unsure" : verdict.label === "spam" ? "spam" : "normal";
  return [
    el("span", { class: `badge ${kind}` }, verdict.unsure ? `${verdict.label}?` : verdict.label),
    el("span", { class: "score", title: `Log odds. Probability ${verdict.probability.toFixed(3)}` }, signed(verdict.score, 1)),
  ];
}

function tinted(pieces, labels) {
  const strongest = pieces.reduce((most, [, weight]) => Math.max(most, Math.abs(weight)), 0);
  const full = Math.min(Math.max(strongest, 0.15), FULL_TINT);
  return pieces.map(([text, weight]) => {
    if (Math.abs(weight) < full / 4) return text;
    const word = text.trimStart();
    const tint = `${Math.round(38 * Math.min(Math.abs(weight) / full, 1))}%`;
    const mark = el("mark", { class: side(weight, labels), title: signed(weight, 2), "--tint": tint }, word);
    return [text.slice(0, text.length - word.length), mark];
  });
}

export function content({ sender, subject, text, features }, labels) {
  const values = Object.entries(features).slice(0, 30);
  return [
    sender && el("p", { class: "sender hostile", dir: "auto" }, sender),
    subject.length > 0 && el("p", { class: "subject hostile", dir: "auto" }, tinted(subject, labels)),
    text.length > 0 && el("p", { class: "text hostile", dir: "auto" }, tinted(text, labels)),
    values.length > 0 && el("p", { class: "chips" }, values.map((pair) => el("span", { class: "hostile" }, pair.join(": ")))),
    !(text.length || subject.length || values.length) && el("p", { class: "note" }, "No text"),
  ];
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
  if (!strongest.length) return el("p", { class: "note" }, "The model knows nothing that speaks either way.");
  return bars(strongest.slice(0, most).map(([name, weight]) => [describe(name), Math.abs(weight), signed(weight, 2), side(weight, labels)]));
}
