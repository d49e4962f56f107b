// Who labelled what and when. Each label can be changed or removed.

import { Refused, get, post } from "./api.js";
import { ago, command, el, empty, fill, literal, menu, modelMenu, note, prose, searchBox } from "./dom.js";
import { kindOf } from "./message.js";
import { clearNotice } from "./notice.js";

const PAGE = 25;

/** One label. After a change it shows what is stored, and stays in its place. */
function row(entry, model, names) {
  const { id, content, author, text } = entry;
  const node = el("li", { class: "card" });
  let seen = entry.time;

  async function redraw(undo) {
    const { stored } = await post("explain", { model, id });
    seen = stored.seen;
    draw(stored.state === "labelled" ? stored : {}, undo);
  }

  async function save(feedback) {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      const { undo } = await post("feedback", feedback.undo ? feedback : { model, id, content, seen, undoable: true, ...feedback });
      // A forgotten example may have been the last copy of its message, which leaves nothing to ask about.
      if (feedback.action) draw({}, undo);
      else await redraw(undo);
      clearNotice();
    } catch (error) {
      if (error instanceof Refused) await redraw().catch(() => {}); // the refusal is what the reader must see
      throw error;
    } finally {
      node.ariaBusy = null;
    }
  }

  function draw({ label, by, time, likelier }, undo) {
    const button = (name, feedback, attributes) => el("button", { disabled: !label, onclick: () => name === label || save(feedback), ...attributes }, name);
    const choices = names.map((name) => button(name, { label: name }, { class: kindOf(name), "aria-pressed": String(name === label) }));
    const undoing = undo && el("button", { class: "quiet undo", onclick: () => save({ undo }) }, "Undo");
    const who = label ? [by ? ["By ", literal(by)] : "Labelled", " ", ago(time)] : "Label removed";
    const doubt = likelier && el("span", { class: "badge unsure" }, `The model says ${likelier}`);
    const hadFocus = node.contains(document.activeElement);
    fill(
      node,
      el("div", { class: "line" }, el("span", { class: "note who" }, who), el("span", { class: "actions" }, choices, button("Remove", { action: "forget" }))),
      text ? prose(text, "text") : note("No text"),
      el("div", { class: "line" }, doubt, author && el("span", { class: "note" }, "From ", literal(author)), el("span", { class: "id" }, literal(id)), undoing),
    );
    if (hadFocus) (choices[names.indexOf(label)] ?? undoing)?.focus({ preventScroll: true });
  }

  draw(entry);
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
    const more = el("button", { class: "more", onclick: () => (clearNotice(), load()) });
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
    const train = [", or run ", command(status, filters.model, "train examples.csv")];
    return empty("No labels yet", el("p", {}, "Label messages in ", el("a", { href: "#review" }, "Review"), train));
  }

  reload();
  return [el("div", { class: "toolbar filters" }, search, by, order, model), results];
}
