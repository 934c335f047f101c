// The station's JSON API. Paths are relative, so the page also works under a proxy's prefix.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function call(path, options, timeoutS) {
  let response, body;
  try {
    response = await fetch(`api/${path}`, { ...options, signal: AbortSignal.timeout(timeoutS * 1000) });
    body = await response.json();
  } catch {
    throw new Refusal(0, "The station did not answer.");
  }
  if (!response.ok) throw new Refusal(response.status, body.error);
  return body;
}

export function get(path, query = {}, timeoutS = 30) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return call(given.length ? `${path}?${new URLSearchParams(given)}` : path, {}, timeoutS);
}

export const post = (path, body = {}) =>
  call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) }, 30);

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
