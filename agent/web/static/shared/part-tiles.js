// Recorded parts as tiles, which a touch picks or leaves out.

import { get } from "./api.js";
import { html } from "./dom.js";
import { figure, outlines } from "./figure.js";
import * as words from "./words.js";

/** It keeps the part's `picked` up to date, and becomes its `tile`. */
export function tileOf(part) {
  const toggle = () => (part.tile.ariaPressed = part.picked = !part.picked);
  const attributes = { class: "tile", "aria-pressed": part.picked, click: toggle };
  part.tile = html("button", attributes, figure(), words.partNameEnd(part));
  return part.tile;
}

/** One after another, for as long as the tiles are in sight. A part whose frame is no longer kept is hidden. */
export async function showThumbnails(parts) {
  for (const part of parts) {
    if (!part.tile.checkVisibility()) return;
    try {
      const pictures = await get(`parts/${part.id}/pictures`, { small: 1 });
      part.tile.firstChild.replaceWith(figure(pictures.colour ?? pictures.height, null, outlines(pictures)));
      part.isShown = true;
    } catch (refusal) {
      if (refusal.status !== 404) throw refusal;
      part.tile.hidden = true;
    }
  }
}
