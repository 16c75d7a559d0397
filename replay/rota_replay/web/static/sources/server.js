// Asks `rota web`, with the token from the page's address.

import { Refusal, ServerLost, Unknown } from "rota/sources/errors.js";
import { Stretch } from "rota/sources/stretch.js";

const STATUS_TIMEOUT_MS = 15000;

const token = new URLSearchParams(location.search).get("token");

export async function askServer(route, parameters = {}, signal = null) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  if (route === "status") signal = AbortSignal.timeout(STATUS_TIMEOUT_MS);
  const answer = await request(route, `?${new URLSearchParams(given)}`, { signal });
  return route === "timeline" ? new Stretch(answer) : answer;
}

export const act = (action, job) =>
  request(action, "", { method: "POST", body: JSON.stringify({ job }) });

async function request(route, query, options) {
  let response, text;
  try {
    response = await fetch(`api/${route}${query}`, {
      ...options,
      headers: { Authorization: `Bearer ${token}` },
    });
    text = await response.text();
  } catch {
    throw new ServerLost("rota web does not answer");
  }
  if (response.ok) return JSON.parse(text);
  const isOurs = response.headers.get("Content-Type") === "application/json";
  const message = isOurs
    ? JSON.parse(text).error
    : `rota web failed, with status ${response.status}`;
  if (route === "status" || response.status === 401) throw new ServerLost(message);
  throw response.status === 404 ? new Unknown(message) : new Refusal(message);
}
