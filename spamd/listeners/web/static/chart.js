// A small bar chart over time. Each period has a value, or null where there was nothing to measure.

import { el, note, svg } from "./dom.js";

export const day = (seconds) => new Date(1000 * seconds).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" });
const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });

function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].find((step) => step * power >= value) * power;
}

export function chart({ title, kind, periods, value, overall, format, moment = clock, remark }) {
  const values = periods.map(value);
  const top = roundedUp(Math.max(...values, 0) || 1);
  const bar = (each, n) =>
    each !== null &&
    svg(
      "rect",
      { x: n + 0.12, width: 0.76, y: 100 - Math.max((100 * each) / top, 1.5), height: 100 },
      svg("title", {}, `${moment(periods[n].start)}  ${format(each)}`),
    );
  const headline = overall === null ? "–" : format(overall);
  const drawing = { viewBox: `0 0 ${periods.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${headline}` };
  return el(
    "figure",
    { class: `panel chart ${kind}` },
    el("figcaption", {}, el("h3", {}, title), el("strong", {}, headline)),
    el("div", { class: "axis" }, el("span"), el("span", {}, values.every((each) => each === null) ? "Nothing yet" : format(top))),
    svg("svg", drawing, values.map(bar)),
    el("div", { class: "axis" }, el("span", {}, moment(periods[0].start)), el("span", {}, "now")),
    remark && note(remark),
  );
}
