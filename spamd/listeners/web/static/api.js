// The documented API. The token lives in this tab alone and is sent by hand, so no other site can use it.

export class SignedOut extends Error {}

export const token = {
  get: () => sessionStorage.getItem("spamd-token"),
  set: (value) => sessionStorage.setItem("spamd-token", value),
  clear: () => sessionStorage.removeItem("spamd-token"),
};

async function call(path, query, { headers, ...options } = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value != null);
  // A header holds bytes, so the token goes as its UTF-8.
  const authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token.get()))}`;
  const response = await fetch(`v1/${path}?${new URLSearchParams(given)}`, {
    ...options,
    headers: { authorization, ...headers },
  }).catch(() => Promise.reject(new Error("spamd does not answer.")));
  if (response.status === 401) throw new SignedOut();
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const get = (path, query = {}) => call(path, query);

export const post = (path, body) =>
  call(path, {}, { method: "POST", body: JSON.stringify(body), headers: { "content-type": "application/json" } });

export const postMail = (path, query, file) =>
  call(path, query, { method: "POST", body: file, headers: { "content-type": "message/rfc822" } });
