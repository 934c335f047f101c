// Trying a threshold on the scores of recent parts, and applying it.

import { $, confirmed, fill, html, svg } from "../shared/dom.js";
import { bar, chart, level, percent } from "../shared/figure.js";
import { change } from "../shared/login.js";
import * as words from "../shared/words.js";

const BINS = 48;
const SPAN = 2.5; // the scale's end, in thresholds

let sha = null;
let inUse = 1;
let parts = [];
let checksOnlyLabels = false;

export function showThreshold(setup) {
  parts = setup.scores.filter((part) => part.by_threshold);
  checksOnlyLabels = setup.needs_label && setup.thresholds.length === 1;
  if (setup.recipe_sha !== sha) {
    [sha, inUse] = [setup.recipe_sha, setup.thresholds[0]];
    Object.assign($("threshold-slider"), { min: 0, max: SPAN * inUse, step: inUse / 200, value: inUse });
    $("threshold").value = rounded(inUse);
    $("threshold-now").textContent = `in use: ${words.score(inUse)}`;
  }
  preview();
}

const rounded = (value) => Number(Number(value).toPrecision(3));

function tried() {
  const typed = $("threshold").valueAsNumber;
  return typed > 0 && typed !== rounded(inUse) ? typed : inUse;
}

function preview() {
  $("save-threshold").disabled = tried() === inUse;
  fill($("histogram"), histogram(tried()));
  fill($("what-if"), whatIf(tried()));
}

/** Heights are square roots, so that one reject shows beside hundreds of passes. */
function histogram(threshold) {
  const counts = Array(BINS).fill(0);
  for (const { score } of parts) counts[Math.min(Math.floor((score / (SPAN * inUse)) * BINS), BINS - 1)] += 1;
  const share = Math.min(threshold / (SPAN * inUse), 1);
  const bars = counts.map((count, bin) =>
    bar(
      (bin + 0.1) / BINS,
      0.8 / BINS,
      Math.sqrt(count / Math.max(...counts, 1)),
      (bin + 0.5) / BINS > share ? "reject" : "pass",
    ),
  );
  const limit = svg("line", { x1: percent(share), x2: percent(share), y1: 0, y2: "100%", class: "limit" });
  return chart("Scores of recent parts", level(0), bars, limit);
}

function whatIf(threshold) {
  const easing = checksOnlyLabels && threshold > inUse && labelWarning(threshold);
  if (!parts.length) return [html("span", { class: "muted" }, "This recipe has scored no part yet."), easing];
  const over = (limit) => parts.filter((part) => part.score > limit).length;
  const wrong = (mark, passes) =>
    parts.filter((part) => part.mark === mark && part.score <= threshold === passes).length;
  const [more, escapes, lost] = [over(threshold) - over(inUse), wrong("bad", true), wrong("good", false)];
  const difference = more > 0 ? `${more} more than` : more < 0 ? `${-more} fewer than` : "the same as";
  return [
    html(
      "b",
      {},
      `It would reject ${over(threshold)} of the last ${words.count(parts.length, "part")}`,
      threshold === inUse ? "." : `, ${difference} now.`,
    ),
    easing,
    escapes > 0 &&
      html("span", { class: "warning" }, `It would pass ${words.count(escapes, "part")} marked really bad.`),
    lost > 0 && html("span", {}, `It would reject ${words.count(lost, "part")} marked really good.`),
  ];
}

/** Mix-ups are rare, so the last parts may hold none. */
function labelWarning(threshold) {
  const mixUps = parts.filter((part) => part.reason !== "ok" && part.score > inUse && part.score <= threshold).length;
  const seen = mixUps ? `, such as ${mixUps} of these` : "";
  return html("span", { class: "warning" }, `Parts under a wrong label may then pass${seen}.`);
}

$("threshold-slider").addEventListener(
  "input",
  (event) => (($("threshold").value = rounded(event.target.value)), preview()),
);
$("threshold").addEventListener("input", () => (($("threshold-slider").value = tried()), preview()));
$("save-threshold").addEventListener("click", async () => {
  const [threshold, of] = [tried(), sha];
  const title = `Change the threshold to ${words.score(threshold)}?`;
  if (await confirmed(title, $("what-if").innerText, "Apply")) await change("revise", { threshold, of });
});
