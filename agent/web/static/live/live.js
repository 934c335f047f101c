// The Live view.

import { drawnMeasurements, listedMeasurements } from "../measurements/on-part.js";
import { $, empty, fill, html, refill, sign } from "../shared/dom.js";
import { bar, chart, figure, heightKey, level, map, outlines } from "../shared/figure.js";
import * as words from "../shared/words.js";
import { showStrip } from "./strip.js";

const BARS = 60;
const IDLE_S = 30; // without a part, after which the last verdict says nothing of the line

export const isIdle = ({ idle_s, no_triggers }) => Boolean(no_triggers) || idle_s > IDLE_S;

export function showLive(overview) {
  const { status, pace, scores, last, rejects } = overview;
  const [tone, word, cause, note] = lampOf(overview);
  $("lamp").className = tone;
  refill($("lamp"), [word, cause, note], () => [
    sign(tone),
    html("b", {}, word),
    html("span", {}, cause),
    html("small", {}, note),
  ]);
  refill($("last-pictures"), last?.result.id ?? null, () => showPart(last));
  refill($("recent-scores"), scores, () => recentScores(scores));
  showStrip(rejects);
  refill($("figures"), [status.counts, status.deadline_ms, pace], () => figures(status, pace));
}

/** The tone, and three lines. Only a station that is inspecting now shows the pass of a part. */
function lampOf({ status, last, idle_s, no_triggers }) {
  if (!status.recipe) return ["waiting", "No recipe", "Nothing is inspected", "Begin under Set-up"];
  if (status.state === "fault") return ["fault", "Fault", "Station not ready", "See the alarm above"];
  if (status.state !== "ready") return ["waiting", words.STATES[status.state], "Not inspecting", ""];
  if (no_triggers) return ["waiting", "No triggers", `The ${no_triggers} link is down`, "Nothing is inspected"];
  if (!last) return ["waiting", "Ready", "Waiting for a part", ""];
  const { verdict, reason } = last.result;
  if (idle_s > IDLE_S) return ["waiting", `No part for ${words.duration(idle_s)}`, "", `The last: ${verdict}`];
  return [verdict, verdict, words.reason(reason), words.ago(last.ago_s)];
}

function showPart(last) {
  const result = last?.result;
  const facts = result && [result.label, words.clock(result.captured_at)].filter(Boolean).join(" · ");
  fill($("last-name"), result ? ["Part ", words.partNameEnd(result), ` · ${facts}`] : "Last part");
  $("last-detail").textContent = result ? words.why(result) : "";
  fill($("last-measurements"), result && listedMeasurements(result));
  showScore(result);
  const pictures = last?.pictures;
  if (!pictures) return empty(last ? "There is no picture of this part." : "No part has come yet.");
  const layers = () => [map(pictures), outlines(pictures)];
  const measured = pictures.map && drawnMeasurements(result, last.lines);
  return [
    pictures.colour && figure(pictures.colour, "Colour", layers(), measured),
    pictures.height && figure(pictures.height, "Height", layers(), !pictures.colour && measured, heightKey(pictures)),
  ];
}

/** The threshold stands in the middle of the gauge. */
function showScore(result) {
  const scored = result?.score != null;
  fill(
    $("score-words"),
    scored && [html("b", {}, words.score(result.score)), ` / threshold ${words.score(result.threshold)}`],
  );
  const gauge = html(
    "div",
    { class: `gauge ${scored && result.score > result.threshold ? "reject" : "pass"}` },
    html("i"),
  );
  gauge.style.setProperty("--share", scored ? Math.min(result.score / result.threshold / 2, 1) : 0);
  fill($("gauge"), gauge);
}

function recentScores(scores) {
  const bars = scores.map(({ verdict, ratio }, index) =>
    bar((BARS - scores.length + index) / BARS, 0.7 / BARS, Math.max(Math.min((ratio ?? 2) / 2, 1), 0.02), verdict),
  );
  return chart("Scores of the last parts, against the threshold", bars, level(0.5, "limit"));
}

function figures({ counts, deadline_ms }, pace) {
  const total = counts.pass + counts.reject + counts.fault;
  const share = total ? (Math.floor((1000 * counts.pass) / total) / 10).toFixed(1) : null; // 100.0 only if all passed
  const tail = pace.p99_ms == null ? "" : `p99 ${pace.p99_ms.toFixed(0)} ms · `;
  return [
    ["Yield", share, "%", `${words.count(counts.reject, "reject")} · ${words.count(counts.fault, "fault")}`],
    ["Parts a minute", pace.parts_a_minute.toFixed(0), "", `${total.toLocaleString()} since the start`],
    ["Latency", pace.p50_ms?.toFixed(0), "ms", `${tail}limit ${deadline_ms}`],
  ].map(([name, value, unit, note]) =>
    html(
      "div",
      { class: "card" },
      html("dt", {}, name),
      html("dd", { class: "value" }, value ?? "–", value != null && html("small", {}, unit)),
      html("dd", { class: "muted" }, note),
    ),
  );
}
