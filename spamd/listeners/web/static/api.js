// The documented API. The token lives in this tab alone and is sent by hand, so no other site can use it.

const TIMEOUT_SECONDS = 15;

export class SignedOut extends Error {}

/** spamd understood the request and turned it down, so it had no effect and repeating it will not help. */
export class Refused extends Error {}

export const token = {
  get: () => sessionStorage.getItem("spamd-token"),
  set: (value) => sessionStorage.setItem("spamd-token", value),
  clear: () => sessionStorage.removeItem("spamd-token"),
};

/** Every failure is an Error whose message can be shown. */
async function call(path, query, { headers, ...options } = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value != null);
  // A header holds bytes, so the token goes as its UTF-8.
  const authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token.get()))}`;
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(), 1000 * TIMEOUT_SECONDS);
  const request = { ...options, headers: { authorization, ...headers }, signal: limit.signal };
  const response = await fetch(`v1/${path}?${new URLSearchParams(given)}`, request).catch(() => null);
  const body = await response?.json().catch(() => null);
  clearTimeout(timer);
  if (limit.signal.aborted) throw new Error(`spamd has not answered in ${TIMEOUT_SECONDS} seconds.`);
  if (!response) throw new Error("spamd does not answer.");
  if (response.status === 401) throw new SignedOut("That token is not right.");
  if (response.ok && body) return body;
  if (typeof body?.error === "string") throw new (response.status < 500 ? Refused : Error)(body.error);
  throw new Error(`spamd does not answer: a server in between sent its own page (HTTP ${response.status}).`);
}

export const get = (path, query = {}) => call(path, query);

export const post = (path, body) =>
  call(path, {}, { method: "POST", body: JSON.stringify(body), headers: { "content-type": "application/json" } });

export const postMail = (path, query, file) =>
  call(path, query, { method: "POST", body: file, headers: { "content-type": "message/rfc822" } });
