// The guide's view. The station holds the step, so a reload, a lost network or another panel finds it as it was.

import { go } from "../shared/address.js";
import { get } from "../shared/api.js";
import { CameraPicture } from "../shared/camera.js";
import { $, fill, html, refill } from "../shared/dom.js";
import { change } from "../shared/login.js";
import { said } from "../shared/plain.js";
import * as words from "../shared/words.js";
import { review } from "./review.js";
import { panelOf } from "./steps.js";
import { addTiles, clearTiles } from "./tiles.js";

// By job: the name of each stage, and the steps that belong to it
const STAGES = {
  fresh: {
    Aim: [],
    "Empty belt": ["empty"],
    "Good parts": ["capture", "captured"],
    Learn: ["fit"],
    Check: ["review"],
    Try: ["try"],
    "Go live": [],
  },
  teach: { Pick: [], Learn: ["fit", "captured"], "What changes": ["review"], Try: ["try"], Apply: [] },
  bind: { "Good parts": ["empty", "capture", "captured"], Learn: ["fit"], "In use": ["review", "try"] },
};
const WITH_CAMERA = ["aim", "empty", "capture", "try"];
const WITH_TILES = ["capture", "captured", "try"];

const camera = new CameraPicture($("guide-camera"));
let seen = { turn: null, items: 0 };

/** A run that ends while another view is shown is no reason to leave this one later. */
export function forgetGuide() {
  seen = { turn: null, items: 0 };
}

export async function followGuide({ status, change: latest }) {
  const { guide, items, review: found } = await get("guide", { after: seen.items }, 10);
  const step = guide?.step ?? "aim";
  if (!guide && seen.turn !== null) return leave();
  if (guide && guide.turn !== seen.turn) {
    seen = { turn: guide.turn, items: 0 };
    clearTiles();
  } else if (guide) {
    addTiles(items);
    seen.items += items.length;
  }
  showStages(guide);
  $("guide").dataset.step = step;
  $("guide-camera").hidden = !WITH_CAMERA.includes(step);
  $("guide-tiles").hidden = !WITH_TILES.includes(step);
  $("guide-review").hidden = step !== "review";
  $("aiming").hidden = Boolean(guide);
  $("step").hidden = !guide;
  if (guide) showStep(guide, found, latest?.state === "working");
  else $("aiming").elements.scene.namedItem("fixture").disabled = status.mode === "free";
  if (WITH_CAMERA.includes(step)) await camera.follow();
  showRegion(step === "aim");
}

/** The run is over: its recipe serves, or it was cancelled. */
async function leave() {
  forgetGuide();
  $("aiming").reset();
  if ((await get("status")).status.recipe) go("live");
}

function showStages(guide) {
  const job = guide?.job ?? "fresh";
  const isCurrent = (steps, index) => (guide ? steps.includes(guide.step) : index === 0);
  $("guide-name").textContent = [words.GUIDE_JOBS[job], guide?.product].filter(Boolean).join(": ");
  refill($("stages"), [job, guide?.step], () =>
    Object.entries(STAGES[job]).map(([name, steps], index) =>
      html("li", { "aria-current": isCurrent(steps, index) ? "step" : null }, name),
    ),
  );
}

/** The buttons are made anew only when they change, so that none goes from under a finger. */
function showStep(guide, found, isActivating) {
  const { title, lines, progress, buttons } = panelOf(guide, found, isActivating);
  $("step-title").textContent = title;
  $("step-error").textContent = guide.error ? said(guide.error) : "";
  $("step-progress").hidden = progress === undefined;
  if (progress) $("step-progress").value = progress;
  else $("step-progress").removeAttribute("value");
  fill($("step-lines"), lines);
  refill($("step-buttons"), [guide.turn, buttons.map((button) => button.outerHTML)], () => buttons);
  if (found) refill($("guide-review"), found.sha, () => review(found));
}

/** Until it is dragged, the region is the whole picture. */
function showRegion(editable) {
  const { region, size } = camera;
  if (size && String(size) !== String(region.size)) region.show({ size, editable, boxes: [[0, 0, ...size]] });
  if (region.editable !== editable) region.show({ editable });
}

$("aiming").addEventListener("submit", (event) => {
  event.preventDefault();
  const { boxes, size } = camera.region;
  const region = String(boxes[0]) === String([0, 0, ...size]) ? null : boxes[0];
  change("guide/begin", { job: "fresh", ...Object.fromEntries(new FormData(event.target)), region });
});
