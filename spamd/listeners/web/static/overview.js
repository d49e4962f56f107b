// How the filter is doing.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { ago, el, fill, menu, modelMenu, number, poll, sentence } from "./dom.js";
import { bars, describe } from "./message.js";

const kindOf = (label) => (label === "spam" ? "spam" : "normal");
const panel = (title, ...children) => el("section", { class: "panel" }, el("h3", {}, title), children);
const note = (...children) => el("p", { class: "note" }, children);

function charts(periods) {
  const sum = (name, among) => among.reduce((total, period) => total + period[name], 0);
  const percent = (value) => `${number(100 * value, 1)}%`;
  const share = (title, kind, part, whole) => {
    const of = (among) => (sum(whole, among) ? sum(part, among) / sum(whole, among) : null);
    return chart({ title, kind, periods, value: (period) => of([period]), overall: of(periods), format: percent });
  };
  const since = periods.slice(periods.findIndex((period) => period.verdicts));
  // Counts arrive about a second late, so the period under way would look too quiet.
  const rate = (among) => (sum("verdicts", among) ? (60 * sum("verdicts", among)) / Math.max(sum("seconds", among), 5) : null);
  return [
    chart({ title: "Messages a minute", kind: "plain", periods, value: (period) => rate([period]), overall: rate(since), format: (value) => number(value, value < 10 ? 1 : 0) }),
    share("Spam", "spam", "spam", "verdicts"),
    share("Unsure", "unsure", "unsure", "verdicts"),
    share("Labels that disagreed", "plain", "disagreements", "labels"),
  ];
}

function nextSteps() {
  const steps = [
    ["Train it on files that you have: ", el("code", {}, "spamd train comments.csv")],
    ["Or send messages, and label them in ", el("a", { href: "#review" }, "Review"), "."],
    ["Give it both kinds. Verdicts get sure after a few dozen examples of each."],
  ];
  return panel("This model has nothing to go on yet", el("ol", {}, steps.map((step) => el("li", {}, step))));
}

function health({ backlog, workers, streams, servers }) {
  const waiting = ({ entries, oldest_seconds: age }) => number(entries) + (entries ? `, oldest ${number(age, 1)} s` : "");
  const rows = [
    ["Messages waiting", waiting(backlog.messages)],
    ["Labels waiting", waiting(backlog.feedback)],
    ["Workers", workers.length],
    ["Messages retained", number(streams.messages.entries + streams.scored.entries)],
    ["Redis memory", `${number(servers.reduce((sum, each) => sum + each.used_bytes, 0) / 1e6)} MB`],
  ];
  return panel("Backlog", el("dl", {}, rows.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])));
}

function strongest(top) {
  return Object.entries(top.labels).map(([label, words]) => {
    const rows = words.map(({ name, weight, examples }) => [describe(name), weight, `${number(examples[label])}×`, kindOf(label)]);
    return panel(`Strongest words for ${label}`, rows.length ? bars(rows) : note("None yet."));
  });
}

function rejected(rejects, total) {
  const row = ({ id, error, time, stream }) =>
    el("li", {}, el("p", { class: "hostile" }, error), el("div", { class: "line" }, el("span", { class: "id hostile" }, `${stream} · ${id}`), ago(time)));
  const list = [el("ul", { class: "rejects" }, rejects.slice(0, 8).map(row)), note(sentence("`spamd rejects --resend` sends them again."))];
  return panel(total ? `Rejects (${number(total)})` : "Rejects", rejects.length ? list : note("No entry was rejected."));
}

export function overview(first, signal) {
  const [notices, figures, words, rejects] = ["stack", "grid", "grid", "stack"].map((kind) => el("div", { class: kind }));
  const model = modelMenu(first, () => (update(), updateWords()));
  const span = menu("Period", [[5, "Last 5 minutes"], [60, "Last hour"], [1440, "Last day"]], update);
  span.value = first.streams.verdicts.oldest_seconds < 600 ? 5 : 60;
  let rejectsShown;

  async function update() {
    const [status, periods] = await Promise.all([get("status"), get("history", { model: model.value, minutes: span.value })]);
    const { examples: byLabel, untrained } = status.models[model.value];
    const examples = Object.entries(byLabel);
    const problems = status.problems.filter((problem) => problem !== untrained).map((problem) => el("li", { class: "hostile" }, sentence(problem)));
    fill(notices, untrained && nextSteps(), problems.length > 0 && el("ul", { class: "problems" }, problems));
    const counts = bars(examples.map(([label, count]) => [label, count, number(count), kindOf(label)]));
    fill(figures, charts(periods), panel("Examples", counts), health(status));
    if (rejectsShown !== status.rejects) fill(rejects, rejected(await get("rejects"), (rejectsShown = status.rejects)));
  }

  async function updateWords() {
    fill(words, strongest(await get("top", { model: model.value })));
  }

  update().then(updateWords);
  poll(signal, 5, update);
  return [el("div", { class: "toolbar" }, span, model), notices, figures, words, rejects];
}
