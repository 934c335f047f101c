// Drawing the areas to ignore on an upright part.

import { get } from "../shared/api.js";
import { Boxes } from "../shared/boxes.js";
import { $, confirmed, fill, svg } from "../shared/dom.js";
import { keepShape } from "../shared/figure.js";
import { change } from "../shared/login.js";
import * as words from "../shared/words.js";

const boxes = new Boxes($("area-boxes"), showEffect);
let drawing = null; // as the station gave it
let spots = []; // of recent defects
let isSent = false; // then the boxes stay until another recipe serves, as the fit may fail

const goesRound = () => drawing.is_round && $("all-round").checked;

async function open() {
  const [now, defects] = await Promise.all([get("areas"), get("defects")]);
  const keepsBoxes = isSent && now.recipe_sha === drawing.recipe_sha;
  spots = defects.recipe === now.recipe ? defects.spots : [];
  showPart(now);
  if (!keepsBoxes) {
    boxes.showShares("ignored", now.size[0] / now.size[1], now.areas);
    $("all-round").checked = now.all_round;
  }
  $("round-part").hidden = !now.is_round;
  showEffect();
  $("areas").showModal();
}

function showPart(now) {
  drawing = { ...now, recipe_sha: $("areas").open ? drawing.recipe_sha : now.recipe_sha };
  $("area-picture").src = now.picture;
  $("area-part").textContent = now.is_usual ? "The usual part" : `Part #${now.part}`;
  $("other-part").disabled = now.parts.length < 2;
}

async function showOtherPart() {
  const { parts, part } = drawing;
  showPart(await get("areas", { part: parts[(parts.indexOf(part) + 1) % parts.length] }));
}

/** The least and the greatest distance of a box from the picture's middle. */
function radii([x, y, width, height]) {
  const [left, top] = [x - boxes.size[0] / 2, y - boxes.size[1] / 2];
  const nearest = (from, length) => Math.max(from, -from - length, 0);
  const farthest = (from, length) => Math.max(-from, from + length);
  return [nearest, farthest].map((reach) => Math.hypot(reach(left, width), reach(top, height)));
}

function covers(box, [x, y]) {
  if (!goesRound()) return x >= box[0] && x <= box[0] + box[2] && y >= box[1] && y <= box[1] + box[3];
  const [[inner, outer], [radius]] = [radii(box), radii([x, y, 0, 0])];
  return radius >= inner && radius <= outer;
}

function showEffect() {
  const [width, height] = boxes.size;
  const points = spots.map(([x, y]) => [x * width, y * height]);
  const ring = ([inner, outer]) =>
    svg("circle", {
      class: "ring",
      cx: width / 2,
      cy: height / 2,
      r: (inner + outer) / 2,
      "stroke-width": outer - inner,
    });
  $("area-effect").setAttribute("viewBox", `0 0 ${width} ${height}`);
  fill(
    $("area-effect"),
    goesRound() && boxes.boxes.map(radii).map(ring),
    points.map(([cx, cy]) => svg("circle", { class: "spot", cx, cy, r: width / 150 })),
  );
  const covered = points.filter((point) => boxes.boxes.some((box) => covers(box, point))).length;
  $("area-count").textContent = points.length
    ? `The dots are the last ${words.count(points.length, "defect")}. The areas cover ${covered}.`
    : "";
}

async function save() {
  const count = boxes.boxes.length;
  const title = count ? `Ignore ${words.count(count, "area")}?` : "Inspect the whole part again?";
  const fit = "The new fit takes minutes, and a threshold that was set by hand keeps its margin.";
  if (!(await confirmed(title, count ? `No defect is found there any more. ${fit}` : fit, "Apply"))) return;
  isSent = Boolean(await change("revise", { areas: boxes.shares, all_round: goesRound(), of: drawing.recipe_sha }));
  if (isSent) $("areas").close();
}

$("area-picture").addEventListener("load", keepShape);
$("draw-ignored").addEventListener("click", open);
$("other-part").addEventListener("click", showOtherPart);
$("all-round").addEventListener("change", showEffect);
$("undo-areas").addEventListener("click", () => ((isSent = false), $("areas").close()));
$("save-areas").addEventListener("click", save);
