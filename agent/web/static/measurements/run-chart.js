// History's run chart of one measurement, with its limits, histogram and capability.

import { get } from "../shared/api.js";
import { $, empty, fill, html, svg } from "../shared/dom.js";
import { chart, level, percent } from "../shared/figure.js";
import * as words from "../shared/words.js";
import { limits } from "./on-part.js";

const dialog = $("run-chart");
let query = {};

/** Called with each search. The button shows only if the parts that match were measured. */
export async function offerRunChart(searched) {
  query = searched;
  const { names } = await get("measurements", searched);
  if (searched === query) $("open-run-chart").hidden = !names.length;
}

async function open(name) {
  const run = await get("measurements", name ? { ...query, name } : query);
  const choices = run.names.map((choice) => html("option", { selected: choice === run.name ? "" : null }, choice));
  const select = html("select", { "aria-label": "Measurement", change: () => open(select.value) }, choices);
  const close = html("button", { click: () => dialog.close() }, "Close");
  fill(
    dialog,
    html("div", { class: "title" }, html("h1", {}, `Measurements of ${run.recipe ?? "no part"}`), select, close),
    html("div", { class: "charts" }, run.points?.length ? [runChart(run), histogram(run)] : empty("No values to show.")),
    html("aside", {}, run.points?.length > 0 && facts(run)),
  );
  if (!dialog.open) dialog.showModal();
  select.focus();
}

const shareOf = ({ span: [low, high] }, value) => (value - low) / (high - low);
const limitsOf = (run) => [run.min, run.max].filter((limit) => limit !== null);
const limitLines = (run) => limitsOf(run).map((limit) => level(shareOf(run, limit), "limit"));
const short = (value) => String(Number(value.toPrecision(5)));

function runChart(run) {
  const { points } = run;
  const dots = points.map(({ value, ok }, index) =>
    svg("circle", {
      cx: percent((index + 0.5) / points.length),
      cy: percent(1 - shareOf(run, value)),
      r: ok ? "0.2rem" : "0.32rem",
      class: ok ? "pass" : "reject",
    }),
  );
  const text = (x, y, dx, dy, anchor, content) => svg("text", { x, y, dx, dy, "text-anchor": anchor }, content);
  const ticks = limitsOf(run).length === 2 ? limitsOf(run) : [...limitsOf(run), ...run.span];
  return chart(
    `${run.name}, part by part`,
    level(shareOf(run, run.mean), "mean"),
    limitLines(run),
    dots,
    ticks.map((tick) => text(0, percent(1 - shareOf(run, tick)), "-0.5em", "0.35em", "end", short(tick))),
    text(0, "100%", 0, "1.5em", "start", words.when(points[0].at_ms)),
    text("100%", "100%", 0, "1.5em", "end", words.when(points.at(-1).at_ms)),
  );
}

/** It lies on its side, so that it shares the run chart's axis. */
function histogram(run) {
  const [bins, tallest] = [run.histogram.length, Math.max(...run.histogram)];
  const bars = run.histogram.map((count, bin) =>
    svg("rect", { y: percent(1 - (bin + 1) / bins), width: percent(count / tallest), height: percent(0.85 / bins) }),
  );
  return chart(`Histogram of ${run.name}`, bars, limitLines(run));
}

function facts(run) {
  const amount = (value) => (value === null ? "–" : `${Number(value.toFixed(3))} ${run.unit}`);
  const lacking = limitsOf(run).length ? "Too few parts, or no spread" : "It has no limits";
  const rows = [
    ["Cpk", run.cpk?.toFixed(2) ?? lacking],
    ["Ppk, which counts drift too", run.ppk?.toFixed(2) ?? "–"],
    ["Mean", amount(run.mean)],
    ["Standard deviation", amount(run.deviation)],
    ["Limits", limitsOf(run).length ? `${limits(run)} ${run.unit}` : "None"],
    ["Outside", `${run.points.filter(({ ok }) => !ok).length} of the newest ${words.count(run.points.length, "part")}`],
  ];
  return html(
    "dl",
    {},
    rows.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
  );
}

$("open-run-chart").addEventListener("click", () => open());
