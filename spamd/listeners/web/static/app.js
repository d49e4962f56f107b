// Signing in, and switching between the views.

import { SignedOut, get, token } from "./api.js";
import { el, empty, fill } from "./dom.js";
import { labels } from "./labels.js";
import { clearNotice, keepFresh, notice } from "./notice.js";
import { overview } from "./overview.js";
import { review } from "./review.js";
import { rules } from "./rules.js";
import { forgetSaves, mayLeave } from "./saving.js";
import { tryIt } from "./try.js";

const VIEWS = { review, labels, rules, try: tryIt, overview };
const [main, nav, account, who] = ["main", "nav", "#account", "#who"].map((selector) => document.querySelector(selector));
let current = new AbortController();

function leaveView() {
  current.abort();
  current = new AbortController();
  clearNotice();
  fill(document.getElementById("toast")); // its Undo is for a card that is gone
  fill(main);
  return current.signal;
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // a token may have a bare %
  }
}

function show() {
  // A link may bring the token in its fragment, which no server or log sees.
  if (location.hash.startsWith("#token=")) {
    forgetPerson();
    token.set(decoded(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#review");
  }
  if (!token.get()) return signIn();
  const signal = leaveView();
  const name = Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "review";
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  account.hidden = false;
  keepFresh(signal, 2, () => main.hasChildNodes() || open(VIEWS[name], signal));
}

async function open(view, signal) {
  const me = await get("me");
  const status = me.role !== "producer" && { ...(await get("status")), me };
  if (signal.aborted) return;
  fill(who, me.name);
  nav.hidden = !status;
  const refusal = "This token has the role producer, which can only send messages. Sign in with a moderator's.";
  fill(main, status ? view(status, signal) : empty("Nothing to show", el("p", {}, refusal)));
}

/** Nothing of one person's is left for the next. */
function forgetPerson() {
  token.clear();
  fill(who);
  nav.hidden = account.hidden = true;
  forgetSaves();
}

function signIn(problem) {
  leaveView();
  forgetPerson();
  const input = el("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    show();
  };
  const code = (text) => el("code", {}, text);
  const form = el(
    "form",
    { class: "panel sign-in", onsubmit },
    el("h1", {}, "Sign in"),
    el("label", { for: "token" }, "Token"),
    input,
    problem && el("p", { class: "wrong", role: "alert" }, problem),
    el("button", { class: "primary" }, "Sign in"),
    el("p", { class: "note" }, "Yours comes from ", code("spamd token add"), ". The admin's is ", code("SPAMD_HTTP_TOKEN"), ", or in the file that the daemon's log names."),
  );
  fill(main, form);
  input.focus();
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (!(event.reason instanceof SignedOut)) notice(event.reason.message);
  else if (token.get()) signIn(event.reason.message);
});
addEventListener("hashchange", show);
document.getElementById("sign-out").addEventListener("click", () => mayLeave() && signIn());
show();
