// The strip of recent rejects. Each keeps its place, and a new one takes that of the oldest.

import { openPart } from "../history/part.js";
import { $, empty, fill, html } from "../shared/dom.js";
import { figure, outlines } from "../shared/figure.js";
import * as words from "../shared/words.js";

const HOLD_MS = 1500; // after a touch, for which nothing in the strip changes

const strip = $("rejects");
const tiles = new Map(); // by result id, oldest first
let heldUntil = 0;

/** `rejects` are newest first. */
export function showStrip(rejects) {
  if (Date.now() < heldUntil) return;
  if (!rejects.length) tiles.clear(); // as after a restart of the station
  const ids = rejects.map(({ result }) => result.id);
  const stale = [...tiles.keys()].filter((id) => !ids.includes(id));
  if (!tiles.size) fill(strip, !rejects.length && empty("No rejects since the station started."));
  for (const reject of rejects.filter(({ result }) => !tiles.has(result.id)).reverse()) {
    const [tile, oldest] = [tileOf(reject), stale.shift()];
    if (oldest === undefined) strip.append(tile);
    else tiles.get(oldest).replaceWith(tile);
    tiles.delete(oldest);
    tiles.set(reject.result.id, tile);
  }
  for (const [id, tile] of tiles) tile.classList.toggle("newest", id === ids[0]);
}

function tileOf({ result, pictures }) {
  return html(
    "button",
    { class: "tile", click: () => openPart(result.id), title: words.reason(result.reason) },
    figure(pictures?.colour, null, pictures && outlines(pictures)),
    result.part_id === null ? html("span", {}, words.clock(result.captured_at)) : words.partNameEnd(result),
  );
}

for (const name of ["pointerdown", "pointermove"])
  strip.addEventListener(name, () => (heldUntil = Date.now() + HOLD_MS));
