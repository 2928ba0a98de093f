// Talks to the API. The token is kept in this origin's storage, and sent only as a header.

import { language, t } from "./words.js";

export class SignedOut extends Error {}

export async function request(path, { token = localStorage.getItem("token"), body, ...more } = {}) {
  const headers = {
    Authorization: `Bearer ${token}`,
    "Accept-Language": language,
    "Content-Type": "application/json",
  };
  const options = { headers, body: JSON.stringify(body), credentials: "omit", ...more };
  const response = await fetch(`v1/${path}`, options).catch(() => {
    throw new Error(t("guanjia cannot be reached.", "连不上管家。"));
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw response.status === 401 ? new SignedOut(error) : new Error(error);
}

const json = async (path, options) => (await request(path, options)).json();
export const get = (path) => json(path);
export const post = (path, body = {}) => json(path, { method: "POST", body });
export const remove = (path) => json(path, { method: "DELETE" });

// crypto.randomUUID is missing over plain HTTP, as from a phone on the same network.
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export async function redeem(ticket) {
  localStorage.setItem("token", (await json("login", { method: "POST", token: ticket })).token);
}

/** Hands over batches of [name, data] until the signal aborts. EventSource can send no header. */
export async function follow(path, after, signal, receive) {
  while (!signal.aborted) {
    // A browser opens six connections to a host at most, so a hidden tab gives its own up.
    const hidden = new AbortController();
    const either = AbortSignal.any([signal, hidden.signal]);
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: either });
    const response =
      document.hidden || (await request(`${path}?after=${after}`, { signal: either }).catch(() => 0));
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk, rest = ""; (chunk = await reader?.read().catch(() => 0))?.value; ) {
      const frames = (rest + chunk.value).split("\n\n");
      rest = frames.pop();
      const found = frames.map((frame) => frame.match(/^event: (\w+)\ndata: (.*)/m)).filter(Boolean);
      const batch = found.map(([, name, data]) => [name, JSON.parse(data)]);
      after = batch.findLast(([, data]) => data.seq)?.[1].seq ?? after;
      receive(batch);
    }
    hidden.abort();
    await new Promise((wake) => setTimeout(wake, 1000));
  }
}
