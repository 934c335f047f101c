// The page's address, such as #history?verdict=reject&part=75. It holds all that a reload or a link must bring back.

export function address() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view, keys: Object.fromEntries(new URLSearchParams(query)) };
}

export function queryOf(keys) {
  const given = Object.entries(keys).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const hashOf = (view, keys = {}) => `#${view}${queryOf(keys)}`;

export function go(view, keys) {
  location.hash = hashOf(view, keys);
}
