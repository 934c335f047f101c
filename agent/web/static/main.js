// Which view is shown, and whether the station still answers.

import { followGuide, forgetGuide } from "./guide/guide.js";
import { openHistory } from "./history/history.js";
import { showAddressedPart } from "./history/part.js";
import { isIdle, showLive } from "./live/live.js";
import { followSetup, openSetup } from "./setup/setup.js";
import { address } from "./shared/address.js";
import { get, pause, Refusal } from "./shared/api.js";
import { showAlarms, showChange, showGuideBar } from "./shared/bars.js";
import { $, notice } from "./shared/dom.js";
import { readSession } from "./shared/login.js";
import { said } from "./shared/plain.js";
import * as words from "./shared/words.js";

const EVERY_S = 0.5;
const SILENT_S = 3;
const VIEWS = { live: () => {}, history: openHistory, setup: openSetup, guide: () => {} };

let link = "unknown"; // or online, offline, locked
let heardAt = null;
let hasRecipe = true;
let shown = null; // the view

/** Until there is a recipe, the page opens on the guide, which also stands in for the Set-up view. */
function wanted() {
  const { view } = address();
  if (!hasRecipe && view !== "live" && view !== "history") return "guide";
  return Object.hasOwn(VIEWS, view) ? view : "live";
}

function arrange() {
  const before = shown;
  shown = link === "online" ? wanted() : null;
  for (const name of Object.keys(VIEWS)) $(name).hidden = name !== shown;
  const tab = `#${wanted().replace("guide", "setup")}`;
  for (const anchor of document.querySelectorAll("nav a")) anchor.ariaCurrent = anchor.hash === tab ? "page" : null;
  for (const name of ["offline", "locked"]) $(name).hidden = link !== name;
  for (const name of ["reported", "state"]) $(name).hidden = link !== "online";
  $("unheard").hidden = link !== "offline";
  if (link === "locked" && !$("boxing").open)
    for (const name of ["part", "events", "picking", "grouping", "kind", "reporting"]) $(name).close();
  if (!shown) return;
  VIEWS[shown](shown !== before);
  showAddressedPart();
}

function setLink(now) {
  if (now === link) return;
  link = now;
  $("offline-since").textContent = heardAt ? `Last heard at ${words.when(heardAt)}. Still trying.` : "Still trying.";
  if (link === "online" || link === "locked") readSession(); // a restart ends most logins
  arrange();
}

function showHeader(overview) {
  const { status } = overview;
  const isWaiting = status.state === "ready" && isIdle(overview);
  const label = status.label ? ` · label ${status.label}` : "";
  document.title = `${status.station} · depthgate`;
  $("station").textContent = status.station;
  $("recipe").textContent = hasRecipe ? `Recipe ${status.recipe}${label}` : "No recipe yet";
  $("state").textContent = isWaiting ? "Waiting" : words.STATES[status.state];
  $("state").className = `tag ${isWaiting ? "" : status.state === "ready" ? "pass" : "fault"}`;
  $("simulated").hidden = !status.simulated;
  $("shadow").hidden = !status.shadow;
}

/** Only the Live view asks for pictures, so the station draws none for the others. */
async function follow() {
  const isLive = wanted() === "live";
  const overview = await get(isLive ? "live" : "status", {}, SILENT_S);
  heardAt = Date.now();
  hasRecipe = Boolean(overview.status.recipe);
  const view = wanted();
  showHeader(overview);
  showAlarms(overview.status);
  showChange(overview.change);
  showGuideBar(overview.guide, view === "guide");
  if (isLive) showLive(overview);
  setLink("online");
  if (view !== shown && (isLive || view !== "live")) arrange();
  if (view === "setup") await followSetup(overview);
  if (view === "guide") await followGuide(overview);
  else forgetGuide();
}

addEventListener("hashchange", () => (wanted() === "live" ? follow().finally(arrange) : arrange()));
addEventListener("unhandledrejection", (event) => {
  notice(said(event.reason.message), "reject");
  if (event.reason instanceof Refusal) event.preventDefault();
});
document.addEventListener("visibilitychange", () => document.hidden && setLink("unknown"));

for (;;) {
  if (!document.hidden) await follow().catch((refusal) => setLink(refusal.status === 401 ? "locked" : "offline"));
  await pause(EVERY_S);
}
