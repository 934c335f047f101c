// Boxing the defect on a part that is really bad, so that a detector can learn from it.

import { Boxes } from "../shared/boxes.js";
import { $, fill, html, svg } from "../shared/dom.js";
import { figure, outlines } from "../shared/figure.js";

/** Boxes are shares of the picture. The dialog stays open until `save` says that the station has them. */
export async function drawDefects(pictures, drawn, save) {
  const dialog = $("boxing");
  const layer = svg("svg", { class: "boxes", preserveAspectRatio: "none" });
  const done = html("button", { class: "primary", click: finish }, "Mark really bad");
  const allow = () => (done.disabled = !boxes.boxes.length);
  const boxes = new Boxes(layer, allow);
  const shown = figure(pictures.colour ?? pictures.height, null, outlines(pictures), layer);
  const image = shown.querySelector("img");
  await image.decode();
  boxes.showShares("defect", image.naturalWidth / image.naturalHeight, drawn);
  allow();
  fill(
    dialog,
    html("h1", {}, "Drag a tight box over each defect"),
    shown,
    html("div", { class: "buttons" }, html("button", { class: "quiet", click: () => dialog.close() }, "Cancel"), done),
  );
  dialog.showModal();

  async function finish() {
    if (await save(boxes.shares)) dialog.close();
  }
}
