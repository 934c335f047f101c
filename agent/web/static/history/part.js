// One recorded part: its pictures, its facts and its mark.

import { get, pause } from "../shared/api.js";
import { drawDefects } from "./defect-boxes.js";
import { $, empty, fill, html, notice } from "../shared/dom.js";
import { figure, map, outlines } from "../shared/figure.js";
import { change } from "../shared/login.js";
import * as words from "../shared/words.js";

const KINDS = ["colour", "height"];

export async function openPart(id, onMark = () => {}) {
  const part = await get(`parts/${id}`);
  const asked = get(`parts/${id}/pictures`);
  const views = html("div", { class: "views" }, empty("Loading the pictures…"));
  fill(
    $("part"),
    html(
      "div",
      { class: "title" },
      words.verdict(part.verdict),
      html("h1", { id: "part-name" }, `Part ${words.partName(part)}`),
      html("button", { click: () => $("part").close() }, "Close"),
    ),
    views,
    html("aside", {}, facts(part), marks(part, asked, onMark)),
  );
  $("part").showModal();
  await showPictures(part, asked, views);
}

async function showPictures(part, asked, views) {
  let pictures;
  try {
    pictures = await asked;
  } catch (refusal) {
    return fill(views, empty(refusal.message));
  }
  const pair = (from, caption, layers = () => []) =>
    KINDS.map((kind) => (from[kind] ? figure(from[kind], `${caption}: ${kind}`, layers()) : html("div")));
  const seen = pair(pictures, "Seen", () => outlines(pictures));
  if (!pictures.map) return fill(views, seen);
  const mapped = pair(pictures, "Map", () => [map(pictures), outlines(pictures)]);
  const waiting = html("p", { class: "expecting" }, "Asking the model what it expected…");
  fill(views, seen, waiting, mapped);
  try {
    waiting.replaceWith(...pair(await expected(part.id, views), "Expected"));
  } catch (refusal) {
    waiting.textContent = refusal.message;
  }
}

/** The station works on one such question at a time. */
async function expected(id, views) {
  for (;;) {
    try {
      return await get(`parts/${id}/expected`, {}, 600);
    } catch (refusal) {
      if (refusal.status !== 503 || !views.checkVisibility()) throw refusal;
      await pause(1);
    }
  }
}

function facts(part) {
  const late = part.late && `${words.reason(part.late.reason)}, score ${words.score(part.late.score)}`;
  const rows = [
    ["Reason", words.reason(part.reason)],
    ["Detail", part.reason !== "anomaly" && words.sentence(part.detail)],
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

/** Pressing the mark that a part has takes it off again. */
function marks(part, asked, onMark) {
  const box = html("div", { class: "buttons" });
  const boxing = html("button", { hidden: "", click: boxDefects }, "Box the defect");
  asked.then((pictures) => (boxing.hidden = !pictures.map)).catch(() => {});
  async function boxDefects() {
    const boxes = await drawDefects(await asked);
    if (boxes) await press("bad", boxes);
  }
  const draw = () =>
    fill(
      box,
      ["good", "bad"].map((mark) =>
        html(
          "button",
          { "aria-pressed": part.mark === mark, click: () => press(part.mark === mark ? null : mark) },
          `Really ${mark}`,
        ),
      ),
    );
  async function press(mark, boxes = []) {
    const reply = await change("mark", { id: part.id, truth: mark, boxes });
    if (!reply) return;
    part.mark = mark;
    const use = reply.kept ? "New recipes are checked against it." : "It has no picture, so nothing can learn from it.";
    notice(mark ? `Marked as really ${mark}. ${use}` : "The mark is removed.", "pass");
    onMark(mark);
    draw();
  }
  draw();
  return [boxing, box];
}
