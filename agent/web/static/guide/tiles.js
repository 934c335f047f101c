// The parts that have come through during a step of the guide.

import { $, fill, html } from "../shared/dom.js";
import { figure, outlines } from "../shared/figure.js";
import * as words from "../shared/words.js";

export let parts = [];

export function clearTiles() {
  parts = [];
  fill($("guide-tiles"));
}

/** While parts come, the newest stays in sight. */
export function addTiles(items) {
  parts.push(...items);
  $("guide-tiles").append(...items.map((item) => (item.verdict ? triedTile(item) : capturedTile(item))));
  if (items.length && $("guide").dataset.step !== "captured")
    $("guide-tiles").lastChild.scrollIntoView({ block: "nearest" });
}

/** Touching it leaves it out. */
function capturedTile(part) {
  const toggle = () => (tile.ariaPressed = part.isLeftOut = !part.isLeftOut);
  const warning = part.warnings[0]?.split(":")[0];
  const tile = html(
    "button",
    { class: "tile captured", "aria-pressed": false, click: toggle },
    figure(part.picture),
    html("span", { class: warning ? "warning" : null }, warning ?? Number(part.name)),
  );
  return tile;
}

function triedTile({ verdict, reason, pictures }) {
  const picture = figure(pictures.colour, null, outlines(pictures));
  return html("div", { class: `tile ${verdict}`, title: words.reason(reason) }, picture, words.verdict(verdict));
}
