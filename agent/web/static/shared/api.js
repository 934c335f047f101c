// The station's JSON API. Paths are relative, so the page also works under a proxy's prefix.

import { queryOf } from "./address.js";

const HEADERS = { "X-Requested-With": "page", "Content-Type": "application/json" };

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function call(path, options, timeoutS, read = (response) => response.json()) {
  let response, body;
  try {
    response = await fetch(`api/${path}`, {
      ...options,
      headers: HEADERS,
      signal: AbortSignal.timeout(timeoutS * 1000),
    });
    body = await (response.ok ? read(response) : response.json());
  } catch {
    throw new Refusal(0, "The station did not answer.");
  }
  if (!response.ok) throw new Refusal(response.status, body.error);
  return body;
}

export const get = (path, query = {}, timeoutS = 30) => call(path + queryOf(query), {}, timeoutS);

export const getFile = (path, query) => call(path + queryOf(query), {}, 300, (response) => response.blob());

export const post = (path, body = {}) => call(path, { method: "POST", body: JSON.stringify(body) }, 30);

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
