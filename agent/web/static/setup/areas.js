// The camera's picture, and drawing the region and the areas to ignore on it.

import { get } from "../shared/api.js";
import { Boxes } from "../shared/boxes.js";
import { $, confirmed } from "../shared/dom.js";
import { keepShape } from "../shared/figure.js";
import { changeRecipe } from "./revise.js";

const HINTS = {
  aiming: "Magenta has no depth. Aim for little of it on the parts. The blue box is the region that is inspected.",
  region: "Drag a corner or the box. Keep rails and guides outside it, and leave room for a whole part.",
  ignored: "Drag over what may differ, such as a date code. These replace earlier areas.",
};
const QUESTIONS = {
  region: ["Change the region?", "The station learns the belt again from recent good parts."],
  ignored: ["Ignore these areas?", "No defect is found in them. They turn with the part. The new fit takes minutes."],
};

const boxes = new Boxes($("areas"), arrange);
let mode = "aiming";
let setup = null;
let drawnOn = null;

export function showAreas(now) {
  const changed = now.recipe_sha !== setup?.recipe_sha;
  setup = now;
  $("draw-region").disabled = $("draw-ignored").disabled = false;
  if (changed) begin("aiming");
}

export async function followCamera() {
  if (mode === "ignored") return;
  const camera = await get("camera", {}, 3);
  if (mode === "ignored") return;
  showPicture(camera?.picture);
  const distance = camera?.distance_mm ? ` · ${camera.distance_mm} mm away` : "";
  $("coverage").textContent =
    camera?.coverage == null ? "" : `Depth on ${(100 * camera.coverage).toFixed(1)}% of the region${distance}`;
  $("areas").toggleAttribute("hidden", setup !== null && String(camera?.size) !== String(setup.size));
}

function showPicture(picture) {
  $("no-camera").hidden = Boolean(picture);
  $("camera").parentNode.hidden = !picture;
  if (picture) $("camera").src = picture;
}

async function begin(next) {
  if (next === "ignored") {
    const part = await get("good-part");
    drawnOn = part.id;
    showPicture(part.picture);
    $("coverage").textContent = "";
    $("areas").removeAttribute("hidden");
  }
  mode = next;
  const ignoring = mode === "ignored";
  boxes.show({
    size: setup.size,
    editable: mode !== "aiming",
    kind: ignoring ? mode : "region",
    boxes: ignoring ? [] : [setup.region],
  });
  arrange();
}

function arrange() {
  $("stage-name").textContent = mode === "ignored" ? `A passed part, #${drawnOn}` : "Camera";
  $("areas-hint").textContent = HINTS[mode];
  for (const name of ["region", "ignored"]) $(`draw-${name}`).ariaPressed = mode === name;
  $("undo-areas").hidden = $("save-areas").hidden = mode === "aiming";
  $("save-areas").disabled = mode === "region" && String(boxes.boxes[0]) === String(setup.region);
}

async function save() {
  const asked = mode === "region" ? { region: boxes.boxes[0] } : { ignore: boxes.boxes, drawn_on: drawnOn };
  asked.of = setup.recipe_sha;
  if ((await confirmed(...QUESTIONS[mode], "Apply")) && (await changeRecipe("revise", asked))) begin("aiming");
}

$("camera").addEventListener("load", keepShape);
for (const name of ["region", "ignored"])
  $(`draw-${name}`).addEventListener("click", () => begin(mode === name ? "aiming" : name));
$("undo-areas").addEventListener("click", () => begin("aiming"));
$("save-areas").addEventListener("click", save);
