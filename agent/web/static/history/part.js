// One recorded part: its pictures, its facts and its mark.

import { drawnMeasurements, listedMeasurements } from "../measurements/on-part.js";
import { address, go, hashOf } from "../shared/address.js";
import { get } from "../shared/api.js";
import { $, empty, fill, html } from "../shared/dom.js";
import { boxLayer, figure, heightKey, map, outlines } from "../shared/figure.js";
import { plain } from "../shared/plain.js";
import * as words from "../shared/words.js";
import { markButtons } from "./marks.js";

const dialog = $("part");
let shownId = null;

/** By way of the address, so that a reload keeps the part open and Back closes it. */
export function openPart(id) {
  const { view, keys } = address();
  go(view || "live", { ...keys, part: id });
  history.replaceState({ opensPart: true }, "");
}

export async function showAddressedPart() {
  const id = address().keys.part ?? null;
  if (id === shownId) return;
  shownId = id;
  $("boxing").close();
  if (id === null) return dialog.close();
  const part = await get(`parts/${encodeURIComponent(id)}`).catch((refusal) => {
    leaveAddress();
    throw refusal;
  });
  if (id === shownId) await show(part);
}

function leaveAddress() {
  const { view, keys } = address();
  if (keys.part === undefined) return;
  if (history.state?.opensPart) history.back();
  else location.replace(hashOf(view, { ...keys, part: null }));
}

async function show(part) {
  const asked = get(`parts/${part.id}/pictures`);
  const views = html("div", { class: "views" }, empty("Loading the pictures…"));
  const showBoxes = () => views.querySelectorAll(".marked").forEach((old) => old.replaceWith(boxLayer(part.boxes)));
  fill(
    dialog,
    html(
      "div",
      { class: "title" },
      words.verdict(part.verdict),
      html("h1", { id: "part-name" }, "Part ", words.partNameEnd(part)),
      html("button", { click: () => dialog.close() }, "Close"),
    ),
    views,
    html("aside", {}, facts(part), markButtons(part, asked, showBoxes)),
  );
  if (!dialog.open) dialog.showModal();
  await asked.then(
    (pictures) => showPictures(part, pictures, views),
    (refusal) => fill(views, empty(refusal.message)),
  );
}

function pair(from, caption, layers = () => []) {
  return [
    from.colour ? figure(from.colour, `${caption}: colour`, layers()) : html("div"),
    from.height ? figure(from.height, `${caption}: height`, layers(), heightKey(from)) : html("div"),
  ];
}

async function showPictures(part, pictures, views) {
  const measured = () => pictures.map && drawnMeasurements(part, part.lines);
  const seen = pair(pictures, "Seen", () => [outlines(pictures), boxLayer(part.boxes), measured()]);
  if (!pictures.map) return fill(views, seen);
  const mapped = pair(pictures, "Map", () => [map(pictures), outlines(pictures)]);
  const waiting = html("p", { class: "expecting" }, "Loading a good part…");
  fill(views, seen, waiting, mapped);
  try {
    waiting.replaceWith(...pair(await get(`parts/${part.id}/expected`), "A good part"));
  } catch (refusal) {
    waiting.textContent = refusal.message;
  }
}

function facts(part) {
  const late = part.late && `${words.reason(part.late.reason)}, score ${words.score(part.late.score)}`;
  const rows = [
    ["Reason", words.reason(part.reason)],
    ["Detail", part.reason !== "anomaly" && plain(part.detail)],
    ["Measurements", listedMeasurements(part)],
    ["Part id", part.part_id],
    ["Label", part.label],
    ["Checks", part.checks.length > 1 && part.checks.map((check) => html("div", {}, words.check(check)))],
    ["Score", part.checks.length === 1 && `${words.score(part.score)}, threshold ${words.score(part.threshold)}`],
    ["Found after the deadline", late],
    ["Defects", part.defects.length > 0 && part.defects.map((found) => html("div", {}, words.defect(found)))],
    ["Known part", part.verification && "Run to verify the station, and left out of the yield"],
    [part.nest ? "Nest" : "Lane", part.nest ?? part.lane],
    ["Time", words.when(part.captured_at)],
    ["Recipe", `${part.recipe} (${part.recipe_sha.slice(0, 8)})`],
    ["Result", `#${part.id}, answered in ${part.age_ms?.toFixed(0)} ms${part.simulated ? ", simulated" : ""}`],
  ];
  return html(
    "dl",
    {},
    rows.map(([name, value]) => (value ? [html("dt", {}, name), html("dd", {}, value)] : null)),
  );
}

dialog.addEventListener("close", () => dialog.open || leaveAddress());
