// How the filter is doing.

import { get } from "./api.js";
import { chart, day } from "./chart.js";
import { advice, ago, command, el, fill, literal, menu, modelMenu, note, number, panel } from "./dom.js";
import { bars, describe, kindOf } from "./message.js";
import { keepFresh } from "./notice.js";

const percent = (value) => `${number(100 * value, 1)}%`;
const sum = (periods, name) => periods.reduce((total, period) => total + period[name], 0);
const ratio = (periods, part, whole) => (sum(periods, whole) ? sum(periods, part) / sum(periods, whole) : null);

function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${number(seconds / size, seconds < 10 * size ? 1 : 0)} ${unit}`;
}

/** Each has the last seven days' figure, and says how it compares with the days before. */
function trends(days) {
  const trend = (title, part, whole, format, betterSign) => {
    const [before, now] = [days.slice(0, -7), days.slice(-7)].map((some) => ratio(some, part, whole));
    let remark = now === null ? "Nothing in the last 7 days." : "In the last 7 days. Too early to compare.";
    if (now !== null && before !== null) {
      const change = format(now) === format(before) ? "The same" : Math.sign(now - before) === betterSign ? "Better" : "Worse";
      remark = `${change} in the last 7 days. Before, it was ${format(before)}.`;
    }
    return chart({ title, kind: "plain", periods: days, value: (each) => ratio([each], part, whole), overall: now, format, moment: day, remark });
  };
  return [
    trend("Decided without a person", "automatic", "verdicts", percent, 1),
    trend("Sure verdicts overruled", "overruled", "sure", percent, -1),
    trend("Average wait in the queue", "waited_seconds", "decided", duration, -1),
  ];
}

function traffic(periods, minutes, hasSpam) {
  const share = (title, kind, part, whole) =>
    chart({ title, kind, periods, value: (each) => ratio([each], part, whole), overall: ratio(periods, part, whole), format: percent });
  // Counts arrive about a second late, so the period under way would look too quiet.
  const value = ({ verdicts, seconds }) => (verdicts ? (60 * verdicts) / Math.max(seconds, 5) : null);
  const format = (rate) => number(rate, rate < 1 ? 3 : rate < 10 ? 1 : 0);
  return [
    chart({ title: "Messages a minute", kind: "plain", periods, value, overall: sum(periods, "verdicts") / minutes || null, format }),
    hasSpam && share("Spam", "spam", "spam", "verdicts"),
    share("Unsure", "unsure", "unsure", "verdicts"),
    share("Labels that disagreed", "plain", "disagreements", "labels"),
  ];
}

const quoted = (word) => (/^[\w.-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

function nextSteps(status, name) {
  const { estimator, examples } = status.models[name];
  const missing = Object.keys(examples).filter((label) => !examples[label]);
  const label = `${missing[0].startsWith("-") ? "-- " : ""}${quoted(missing[0])}`;
  const [file, example] = estimator === "categorical" ? ["table.csv", `--features '{"country": "NZ"}' ${label}`] : ["comments.csv", `${label} "An example"`];
  const steps = [
    ["Train it on files that you have: ", command(status, name, `train ${file}`)],
    ["Or teach it one at a time: ", command(status, name, "learn", example)],
    ["Or send messages, and label them in ", el("a", { href: "#review" }, "Review"), "."],
  ];
  const lack = note(`Every verdict is unsure until it has examples of ${new Intl.ListFormat("en").format(missing)}.`);
  return panel("This model needs examples", lack, el("ol", {}, steps.map((step) => el("li", {}, step))));
}

/** Without those that have a panel of their own. */
function problems(status) {
  const untrained = Object.values(status.models).map((model) => model.untrained);
  const others = status.problems.filter((problem) => !untrained.includes(problem) && !problem.includes("`spamd rejects`"));
  return others.length > 0 && el("ul", { class: "problems" }, others.map((problem) => el("li", { class: "hostile" }, advice(status, problem))));
}

function health({ backlog, workers, streams, servers }, model) {
  const waiting = ({ entries, oldest_seconds: age }) => number(entries) + (entries ? `, oldest ${duration(age)}` : "");
  const rows = [
    ["Waiting for a person", waiting({ entries: model.waiting, oldest_seconds: model.waiting_seconds })],
    ["Waiting for a verdict", waiting(backlog.messages)],
    ["Labels not yet learnt", waiting(backlog.feedback)],
    ["Workers", workers.length],
    ["Messages retained", number(streams.messages.entries + streams.scored.entries)],
    ["Redis memory", `${number(servers.reduce((sum, each) => sum + each.used_bytes, 0) / 1e6)} MB`],
  ];
  return panel("Backlog", el("dl", {}, rows.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])));
}

function strongest(top, noun) {
  return Object.entries(top.labels).map(([label, words]) => {
    const rows = words.map(({ name, weight, examples }) => [describe(name), weight, `${number(examples[label])}×`, kindOf(label)]);
    return panel(`Strongest ${noun} for ${label}`, rows.length ? bars(rows) : note("None yet."));
  });
}

function rejected(rejects, status) {
  const row = ({ id, error, time, stream }) =>
    el("li", {}, el("p", { class: "hostile" }, error), el("div", { class: "line" }, el("span", { class: "id hostile" }, `${stream} · `, literal(id)), ago(time)));
  const list = [el("ul", { class: "rejects" }, rejects.slice(0, 8).map(row)), note(advice(status, "`spamd rejects --resend` sends them again."))];
  return panel(status.rejects ? `Rejects (${number(status.rejects)})` : "Rejects", rejects.length ? list : note("No entry was rejected."));
}

/** What has not changed is left alone, so that a command stays selected while it is copied. */
function renew(node, ...children) {
  const next = fill(node.cloneNode(), children);
  if (!next.isEqualNode(node)) fill(node, [...next.childNodes]);
}

export function overview(first, signal) {
  const [notices, days, figures, words, rejects] = ["stack", "grid trends", "grid", "grid", "stack"].map((kind) => el("div", { class: kind }));
  const model = modelMenu(first, () => (fill(words), update(), updateWords()));
  const span = menu("Period", [[5, "Last 5 minutes"], [60, "Last hour"], [1440, "Last day"]], update);
  span.value = first.streams.verdicts.oldest_seconds < 600 ? 5 : 60;

  async function update() {
    const [name, minutes] = [model.value, span.value];
    const [status, periods, month, refused] = await Promise.all([
      get("status"),
      get("history", { model: name, minutes }),
      get("days", { model: name }),
      first.me.role === "admin" && get("rejects"),
    ]);
    if (name !== model.value || minutes !== span.value) return;
    const own = status.models[name];
    const counts = bars(Object.entries(own.examples).map(([label, count]) => [label, count, number(count), kindOf(label)]));
    renew(notices, own.untrained && nextSteps(status, name), problems(status));
    renew(days, trends(month));
    renew(figures, traffic(periods, minutes, "spam" in own.examples), panel("Examples", counts), health(status, own));
    renew(rejects, refused && rejected(refused, status));
  }

  // These can take seconds, and the rest does not wait for them.
  async function updateWords() {
    const name = model.value;
    const top = await get("top", { model: name });
    if (name === model.value) renew(words, strongest(top, first.models[name].estimator === "categorical" ? "values" : "words"));
  }

  keepFresh(signal, 5, update);
  keepFresh(signal, 15, updateWords);
  const heading = (title, choice) => el("div", { class: "heading" }, el("h2", {}, title), choice);
  return [heading("Is it getting better?", model), notices, days, heading("Traffic", span), figures, words, rejects];
}
