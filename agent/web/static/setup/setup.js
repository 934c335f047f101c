// The Set-up view.

import { go } from "../shared/address.js";
import { get } from "../shared/api.js";
import { $, confirmed } from "../shared/dom.js";
import { change } from "../shared/login.js";
import "./areas.js";
import { openGoodToo } from "./good-too.js";
import { showLabel } from "./label.js";
import { showRecipes } from "./recipes.js";
import { followCamera, showRegion } from "./region.js";
import { showThreshold } from "./threshold.js";

const REREAD_MS = 10e3;

let read = { key: null, at: 0 };
let setup = null;

export function openSetup() {
  read.key = null;
}

/** Called twice a second. A change by anyone shows at once. */
export async function followSetup({ status, change: latest }) {
  const key = JSON.stringify([status.recipe, status.recipe_sha, status.label, latest?.id, latest?.state]);
  if (status.recipe_sha && (key !== read.key || Date.now() - read.at > REREAD_MS)) {
    read = { key, at: Date.now() };
    reread(status.label);
  }
  await followCamera();
}

async function reread(label) {
  [setup] = await Promise.all([get("setup"), showRecipes()]);
  showRegion(setup);
  showLabel(setup.labels, label);
  const learnsFromParts = setup.thresholds.length > (setup.needs_label ? 1 : 0);
  $("good-too").disabled = $("camera-moved").disabled = !learnsFromParts;
  $("draw-ignored").disabled = !learnsFromParts || setup.needs_label;
  $("tuning").hidden = !setup.thresholds.length;
  if (setup.thresholds.length) showThreshold(setup);
}

$("good-too").addEventListener("click", () => openGoodToo(setup.recipe));
$("new-product").addEventListener("click", () => go("guide"));
$("camera-moved").addEventListener("click", async () => {
  const text = "Send ten good parts through. The station learns its new view from them, and then puts that in use.";
  if ((await confirmed("Mend the view?", text, "Start")) && (await change("guide/begin", { job: "bind" }))) go("guide");
});
