// Signing in, and switching between the views.

import { SignedOut, get, token } from "./api.js";
import { el, empty, fill, toast } from "./dom.js";
import { overview } from "./overview.js";
import { review } from "./review.js";
import { tryIt } from "./try.js";

const VIEWS = { review, try: tryIt, overview };
const [main, nav, signOut] = ["main", "nav", "#sign-out"].map((selector) => document.querySelector(selector));
let current = new AbortController();

function leaveView(signedIn) {
  current.abort();
  current = new AbortController();
  nav.hidden = signOut.hidden = !signedIn;
  return current.signal;
}

async function show() {
  // A link may bring the token in its fragment, which no server or log sees.
  if (location.hash.startsWith("#token=")) {
    token.set(decodeURIComponent(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#review");
  }
  if (!token.get()) return signIn();
  const signal = leaveView(true);
  const name = Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "review";
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  try {
    const status = await get("status");
    if (!signal.aborted) fill(main, VIEWS[name](status, signal));
  } catch (error) {
    if (error instanceof SignedOut) throw error;
    fill(main, empty("Not available", el("p", {}, error.message), el("button", { onclick: show }, "Try again")));
  }
}

function signIn(problem) {
  leaveView(false);
  token.clear();
  const input = el("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    show();
  };
  const form = el(
    "form",
    { class: "panel sign-in", onsubmit },
    el("h1", {}, "Sign in"),
    el("label", { for: "token" }, "Token"),
    input,
    problem && el("p", { class: "wrong", role: "alert" }, problem),
    el("button", { class: "primary" }, "Sign in"),
    el("p", { class: "note" }, "It is ", el("code", {}, "SPAMD_HTTP_TOKEN"), ", or in the file that the daemon's log names."),
  );
  fill(main, form);
  input.focus();
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason instanceof SignedOut) signIn("That token is not right.");
  else toast(event.reason.message);
});
addEventListener("hashchange", show);
signOut.addEventListener("click", () => signIn());
show();
