// The History view: the filters, the table, the trend and where defects gather.

import { offerRunChart } from "../measurements/run-chart.js";
import { get, getFile } from "../shared/api.js";
import { $, empty, fill, html, svg } from "../shared/dom.js";
import { chart, figure, layer, level, percent } from "../shared/figure.js";
import * as words from "../shared/words.js";
import { addressedFilters, listenToFilters, offerChoices, showFilters, stationQuery } from "./filters.js";
import { openPart } from "./part.js";
import { offerEvents } from "./process.js";

const TOP_RATIO = 2;
const REACH_PX = 30; // from a touch to the dot that it opens

let searched = null; // the filters, as text
let query = {};
let next = null;

/** Called whenever the address changes. Opening or closing a part leaves the table as it is. */
export function openHistory(isNewlyShown) {
  if (isNewlyShown || JSON.stringify(addressedFilters()) !== searched) search();
  if (!isNewlyShown) return;
  offerEvents();
  offerChoices();
}

/** An answer to an earlier search is dropped, should it come late. */
async function ask(path, show, more = {}) {
  const asked = query;
  const answer = await get(path, { ...asked, ...more });
  if (asked === query) show(answer);
}

function search() {
  const filters = addressedFilters();
  showFilters(filters);
  [searched, query] = [JSON.stringify(filters), stationQuery(filters)];
  ask("parts", (page) => showRows(page, []));
  ask("trend", showTrend);
  ask("defects", showGathering);
  offerRunChart(query);
}

function showRows(page, earlier) {
  next = page.next;
  fill($("rows"), earlier, page.parts.map(row));
  $("count").textContent = `${page.count_is_whole ? "" : "Over "}${words.count(page.count, "part")}`;
  $("export").disabled = !page.count;
  $("no-rows").hidden = $("rows").childElementCount > 0;
  $("older").hidden = next === null;
}

const markWords = (mark) => (mark ? `Really ${mark}` : "");

function row(part) {
  const open = () => openPart(part.id);
  return html(
    "tr",
    { tabindex: 0, click: open, keydown: (event) => event.key === "Enter" && (event.preventDefault(), open()) },
    html("td", {}, words.when(part.captured_at)),
    html("td", { class: "id" }, words.partName(part)),
    html("td", {}, words.verdict(part.verdict)),
    html("td", {}, words.reason(part.reason)),
    html("td", { class: "number" }, words.score(part.score)),
    html("td", { id: `mark-${part.id}` }, markWords(part.mark)),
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
      r: verdict === "pass" ? "0.25rem" : "0.36rem",
      class: verdict,
      "data-id": id,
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

/** A finger is far larger than a dot. */
function openNearestDot({ clientX, clientY }) {
  const distances = [...$("trend").querySelectorAll("circle")].map((dot) => {
    const { x, y, width, height } = dot.getBoundingClientRect();
    return [Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY), dot.dataset.id];
  });
  const [[distance, id] = []] = distances.sort(([first], [second]) => first - second);
  if (distance < REACH_PX) openPart(id);
}

async function exportParts() {
  const href = URL.createObjectURL(await getFile("parts.csv", query));
  html("a", { href, download: "parts.csv" }).click();
  URL.revokeObjectURL(href);
}

listenToFilters(search);
document.addEventListener("marked", ({ detail }) => $(`mark-${detail.id}`)?.replaceChildren(markWords(detail.mark)));
$("trend").addEventListener("click", openNearestDot);
$("export").addEventListener("click", exportParts);
$("older").addEventListener("click", () => {
  $("older").hidden = true;
  ask("parts", (page) => showRows(page, [...$("rows").children]), next);
});
