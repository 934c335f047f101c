// Boxing the defect on a part that is really bad, so that a detector can learn from it.

import { Boxes } from "../shared/boxes.js";
import { $, closed, fill, html, svg } from "../shared/dom.js";
import { figure, outlines } from "../shared/figure.js";

const FINE = 500; // steps along each side of the picture

/** The boxes as shares of the picture, or null if the person cancels. */
export async function drawDefects(pictures) {
  const dialog = $("boxing");
  const layer = svg("svg", { class: "boxes", preserveAspectRatio: "none" });
  const save = html("button", { class: "primary", disabled: "", click: () => dialog.close("yes") }, "Mark really bad");
  const boxes = new Boxes(layer, () => (save.disabled = !boxes.boxes.length));
  const shown = figure(pictures.colour ?? pictures.height, null, outlines(pictures), layer);
  const image = shown.querySelector("img");
  await image.decode();
  const size = [FINE, Math.round((FINE * image.naturalHeight) / image.naturalWidth)];
  boxes.show({ kind: "defect", editable: true, size });
  fill(
    dialog,
    html("h1", {}, "Drag a tight box over each defect"),
    shown,
    html("div", { class: "buttons" }, html("button", { class: "quiet", click: () => dialog.close() }, "Cancel"), save),
  );
  dialog.returnValue = "";
  dialog.showModal();
  if ((await closed(dialog)) !== "yes") return null;
  return boxes.boxes.map((box) => box.map((value, place) => value / size[place % 2]));
}
