// Building the page. Text only ever becomes text nodes, and the content security policy forbids parsing it as HTML.

export const $ = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  fill(node, children);
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
}

const drawn = new WeakMap();

/** Fill a node only when `key` has changed, so that a finger on it, or a screen reader, is not disturbed. */
export function refill(node, key, make) {
  const text = JSON.stringify(key);
  if (drawn.get(node) === text) return;
  drawn.set(node, text);
  fill(node, make());
}

export const sign = (name) => svg("svg", { class: "sign", "aria-hidden": true }, svg("use", { href: `#sign-${name}` }));

export const empty = (text) => html("p", { class: "empty" }, text);

let noticeTimer;

/** It stands in a bar of its own, so it covers nothing. */
export function notice(text, tone = "", seconds = 6) {
  Object.assign($("notice"), { textContent: text, className: `bar ${tone}`, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("notice").hidden = true), seconds * 1000);
}

export function closed(dialog) {
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

export async function confirmed(title, text, action, refusal = "Cancel") {
  const dialog = $("confirm");
  const answer = (value) => () => dialog.close(value);
  const buttons = html(
    "div",
    { class: "buttons" },
    html("button", { type: "button", class: "quiet", click: answer("no") }, refusal),
    html("button", { type: "button", class: "primary", click: answer("yes") }, action),
  );
  fill(dialog, html("form", {}, html("h1", {}, title), html("p", {}, text), buttons));
  dialog.returnValue = "no";
  dialog.showModal();
  return (await closed(dialog)) === "yes";
}
