// Who labelled what and when. Each label can be changed or removed.

import { get, post } from "./api.js";
import { ago, command, el, empty, fill, literal, menu, modelMenu, note, prose, searchBox } from "./dom.js";
import { kindOf } from "./message.js";

const PAGE = 25;

/** One label. After a change it is read again, and stays in its place. */
function row(first, model, names) {
  const node = el("li", { class: "card" });
  let isSaving = false;

  async function change(entry, what) {
    if (isSaving) return;
    isSaving = true;
    try {
      const { undo } = await post("feedback", { model, id: entry.id, content: entry.content, undoable: true, ...what });
      await show(entry, undo);
    } finally {
      isSaving = false;
    }
  }

  async function show(entry, undo) {
    const { labels } = await get("labels", { model, search: entry.id, limit: 1 });
    draw(labels.find(({ id }) => id === entry.id) ?? { ...entry, label: null, likelier: null }, undo);
  }

  function draw(entry, undo) {
    const { id, label, by, time, author, text, likelier } = entry;
    const choice = (name) =>
      el("button", { class: kindOf(name), "aria-pressed": String(name === label), disabled: !label, onclick: () => name === label || change(entry, { label: name }) }, name);
    const takeBack = async () => (await post("feedback", { undo }), show(entry));
    const hadFocus = node.contains(document.activeElement);
    fill(
      node,
      el(
        "div",
        { class: "line" },
        label ? el("span", { class: "note who" }, by ? ["By ", literal(by)] : "Labelled", " ", ago(time)) : el("span", { class: "note who" }, "Label removed"),
        likelier && el("span", { class: "badge unsure" }, `The model says ${likelier}`),
        el("span", { class: "actions" }, names.map(choice), el("button", { disabled: !label, onclick: () => change(entry, { action: "forget" }) }, "Remove")),
      ),
      text ? prose(text, "text") : note("No text"),
      el("div", { class: "line" }, author && el("span", { class: "note" }, "From ", literal(author)), el("span", { class: "id" }, literal(id)), undo && el("button", { class: "quiet undo", onclick: takeBack }, "Undo")),
    );
    if (hadFocus) node.querySelector('.undo, [aria-pressed="true"]')?.focus({ preventScroll: true });
  }

  draw(first);
  return node;
}

export function labels(status, signal) {
  const results = el("div");
  const model = modelMenu(status, reload);
  const search = searchBox("Search text or id", reload);
  const by = searchBox("Labelled by", reload);
  const order = menu("Show", [["first", "Doubtful first"], ["newest", "Newest first"]], reload);
  let list;

  function reload() {
    const filters = { model: model.value, search: search.value.trim(), by: by.value.trim() };
    const names = Object.keys(status.models[model.value].examples);
    const own = (list = el("ul", { class: "labels" }));
    const more = el("button", { class: "more", onclick: load });
    const seen = new Set();
    // What is still to be read. The doubtful come again among all, and are shown once.
    const sources = order.value === "first" ? [{ doubtful: true }, { doubtful: false }] : [{ doubtful: false }];

    async function load() {
      const wanted = seen.size + PAGE;
      fill(more, "Looking…").disabled = true;
      try {
        // One call looks through a share of the labels, so a search may take several.
        while (sources.length && seen.size < wanted && list === own && !signal.aborted) {
          const { labels: found, next } = await get("labels", { ...filters, ...sources[0], limit: wanted - seen.size });
          for (const entry of found.filter(({ id }) => !seen.has(id))) {
            seen.add(entry.id);
            own.append(row(entry, filters.model, names));
          }
          if (next) sources[0].cursor = next;
          else sources.shift();
        }
      } finally {
        fill(more, seen.size ? "Show more" : "Try again").disabled = false;
      }
      if (!sources.length) more.replaceWith(seen.size ? "" : nothing(filters));
    }

    fill(results, own, more);
    load();
  }

  function nothing(filters) {
    if (filters.search || filters.by) return empty("Nothing matches", el("p", {}, "No label fits these filters."));
    return empty("No labels yet", el("p", {}, "Label messages in ", el("a", { href: "#review" }, "Review"), ", or run ", command(status, filters.model, "train comments.csv")));
  }

  reload();
  return [el("div", { class: "toolbar filters" }, search, by, order, model), results];
}
