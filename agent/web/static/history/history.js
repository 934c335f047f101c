// The History view: the filters, the table, the trend and where defects gather.

import { get } from "../shared/api.js";
import { $, empty, fill, html, svg } from "../shared/dom.js";
import { chart, figure, layer, level, percent } from "../shared/figure.js";
import { openPart } from "./part.js";
import { offerEvents } from "./process.js";
import * as words from "../shared/words.js";

const HOUR_MS = 3600e3;
const TOP_RATIO = 2;
const fields = $("filters").elements;

let query = {};
let next = null;

export async function openHistory() {
  search();
  offerEvents();
  const known = await get("choices");
  offer(fields.reason, known.reasons, words.reason);
  offer(fields.recipe, known.recipes, (name) => name);
}

function offer(select, names, label) {
  const chosen = select.value;
  fill(
    select,
    select.options[0],
    names.map((name) => html("option", { value: name }, label(name))),
  );
  select.value = names.includes(chosen) ? chosen : "";
}

function readFilters() {
  const { period, since, until, ...equal } = Object.fromEntries(new FormData($("filters")));
  const moment = (time) => time && new Date(time).toISOString();
  if (period === "between") return { ...equal, since: moment(since), until: moment(until) };
  return { ...equal, since: period && moment(Date.now() - period * HOUR_MS) };
}

/** An answer to an earlier search is dropped, should it come late. */
async function ask(path, show, more = {}) {
  const asked = query;
  const answer = await get(path, { ...asked, ...more });
  if (asked === query) show(answer);
}

function search() {
  for (const label of document.querySelectorAll(".between")) label.hidden = fields.period.value !== "between";
  query = readFilters();
  ask("parts", (page) => showRows(page, []));
  ask("trend", showTrend);
  ask("defects", showGathering);
}

function showRows(page, earlier) {
  next = page.next;
  fill($("rows"), earlier, page.parts.map(row));
  $("no-rows").hidden = $("rows").childElementCount > 0;
  $("older").hidden = next === null;
}

function row(part) {
  const markWords = (mark) => (mark ? `Really ${mark}` : "");
  const mark = html("td", {}, markWords(part.mark));
  const open = () => openPart(part.id, (now) => fill(mark, markWords(now)));
  return html(
    "tr",
    { tabindex: 0, click: open, keydown: (event) => event.key === "Enter" && (event.preventDefault(), open()) },
    html("td", {}, words.when(part.captured_at)),
    html("td", {}, words.partName(part)),
    html("td", {}, words.verdict(part.verdict)),
    html("td", {}, words.reason(part.reason)),
    html("td", { class: "number" }, words.score(part.score)),
    mark,
  );
}

function showTrend({ points, sampled }) {
  $("trend-note").textContent = `score ÷ threshold${sampled ? ", sampled" : ""}`;
  if (!points.length) return fill($("trend"), empty("No scores to show."));
  const [first, last] = [points[0].at_ms, points.at(-1).at_ms];
  const dots = points.map(({ id, at_ms, ratio, verdict }) =>
    svg("circle", {
      cx: percent(last > first ? (at_ms - first) / (last - first) : 0.5),
      cy: percent(1 - Math.min(ratio / TOP_RATIO, 1)),
      r: verdict === "pass" ? "0.14rem" : "0.2rem",
      class: verdict,
      click: () => openPart(id),
    }),
  );
  const label = (x, y, dx, dy, anchor, text) => svg("text", { x, y, dx, dy, "text-anchor": anchor }, text);
  fill(
    $("trend"),
    chart(
      "Score over threshold, by time",
      [0, 0.25, 0.75, 1].map((share) => level(share)),
      level(1 / TOP_RATIO, "limit"),
      dots,
      ["≥ 2", "1", "0"].map((text, index) => label(0, percent(index / 2), "-0.6em", "0.35em", "end", text)),
      label(0, "100%", 0, "1.5em", "start", words.when(first)),
      label("100%", "100%", 0, "1.5em", "end", words.when(last)),
    ),
  );
}

function showGathering({ spots, rejects, recipe, picture }) {
  if (!spots.length) return fill($("gathering"), empty("No defects to show."));
  const opacity = Math.min(0.85, 4 / Math.sqrt(spots.length));
  const dots = spots.map(([cx, cy]) => svg("circle", { cx, cy, r: 0.03, opacity }));
  const told = `${words.count(spots.length, "defect")} on the newest ${words.count(rejects, "reject")} of ${recipe}, `;
  fill(
    $("gathering"),
    figure(picture, null, layer("spots", dots)),
    html("p", { class: "muted" }, told, "drawn on a usual part."),
  );
}

$("filters").addEventListener("change", (event) => event.target !== fields.part_id && search());
$("filters").addEventListener("submit", (event) => (event.preventDefault(), search()));
$("older").addEventListener("click", () => {
  $("older").hidden = true;
  ask("parts", (page) => showRows(page, [...$("rows").children]), next);
});
