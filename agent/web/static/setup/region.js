// The camera's picture in the Set-up view, and changing the region on it.

import { CameraPicture } from "../shared/camera.js";
import { $, confirmed } from "../shared/dom.js";
import { change } from "../shared/login.js";

const HINTS = {
  aiming: "Magenta has no depth. The blue box is the region that is inspected.",
  editing: "Drag a corner or the box. Keep rails and guides outside it, and leave room for a whole part.",
};

const camera = new CameraPicture($("stage"), arrange);
let setup = null;

export const followCamera = () => camera.follow();

export function showRegion(now) {
  const changed = now.recipe_sha !== setup?.recipe_sha;
  setup = now;
  $("draw-region").disabled = false;
  if (changed) begin(false);
}

function begin(editable) {
  camera.region.show({ size: setup.size, editable, boxes: [setup.region] });
  arrange();
}

function arrange() {
  const { editable, boxes } = camera.region;
  $("region-hint").textContent = HINTS[editable ? "editing" : "aiming"];
  $("tasks").hidden = editable;
  $("region-buttons").hidden = !editable;
  $("save-region").disabled = String(boxes[0]) === String(setup.region);
}

/** The box stays as it was drawn until another recipe serves, so a refused one can be mended. */
async function save() {
  if (await confirmed("Change the region?", "The station learns the belt again from its good parts.", "Apply")) {
    await change("revise", { region: camera.region.boxes[0], of: setup.recipe_sha });
  }
}

$("draw-region").addEventListener("click", () => begin(true));
$("undo-region").addEventListener("click", () => begin(false));
$("save-region").addEventListener("click", save);
