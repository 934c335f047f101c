// The Live view.

import { $, empty, fill, html, refill, sign } from "../shared/dom.js";
import { bar, chart, figure, level, map, outlines } from "../shared/figure.js";
import { openPart } from "../history/part.js";
import * as words from "../shared/words.js";

const BARS = 60;

export function showLive({ status, pace, scores, last, rejects }) {
  showLamp(status, last);
  refill($("last-pictures"), last?.result.id, () => showPart(last));
  refill($("recent-scores"), scores, () => recentScores(scores));
  refill(
    $("rejects"),
    rejects.map((reject) => reject.result.id),
    () => strip(rejects),
  );
  refill($("figures"), [status.counts, status.deadline_ms, pace], () => figures(status, pace));
}

/** A station that is not ready never shows the pass of an earlier part. */
function showLamp(status, last) {
  const [tone, word, cause, note] =
    status.state === "fault"
      ? ["fault", "Fault", "Station not ready", "See the alarm above"]
      : status.state !== "ready"
        ? ["waiting", words.STATES[status.state], "Not inspecting", ""]
        : !last
          ? ["waiting", "Ready", "Waiting for a part", ""]
          : [last.result.verdict, last.result.verdict, words.reason(last.result.reason), words.ago(last.ago_s)];
  $("lamp").className = tone;
  refill($("lamp"), [word, cause, note], () => [
    sign(tone),
    html("b", {}, word),
    html("span", {}, cause),
    html("small", {}, note),
  ]);
}

function showPart(last) {
  const result = last?.result;
  $("last-name").textContent = result
    ? ["Part " + words.partName(result), result.label, words.clock(result.captured_at)].filter(Boolean).join(" · ")
    : "Last part";
  $("last-detail").textContent = result ? words.why(result) : "";
  showScore(result);
  const pictures = last?.pictures;
  if (!pictures) return empty(last ? "There is no picture of this part." : "No part has come yet.");
  return [
    ["colour", "Colour"],
    ["height", "Height"],
  ].map(([kind, caption]) => pictures[kind] && figure(pictures[kind], caption, map(pictures), outlines(pictures)));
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

function strip(rejects) {
  if (!rejects.length) return empty("No rejects since the station started.");
  return rejects.map(({ result, pictures }) =>
    html(
      "button",
      { click: () => openPart(result.id), title: words.reason(result.reason) },
      figure(pictures?.colour, null, pictures && outlines(pictures)),
      html("span", {}, `${words.partName(result)} · ${words.clock(result.captured_at)}`),
    ),
  );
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
