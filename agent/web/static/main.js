// Which view is shown, and whether the station still answers.

import { get, pause, Refusal } from "./shared/api.js";
import { $, html, notice, refill, sign } from "./shared/dom.js";
import { openHistory } from "./history/history.js";
import { showLive } from "./live/live.js";
import { readSession } from "./shared/login.js";
import { followSetup, openSetup } from "./setup/setup.js";
import * as words from "./shared/words.js";

const EVERY_S = 0.5;
const SILENT_S = 3;
const VIEWS = { live: () => {}, history: openHistory, setup: openSetup };

let link = "unknown"; // or online, offline, locked
let heardAt = null;

const wanted = () => (Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "live");

function arrange() {
  for (const name of Object.keys(VIEWS)) $(name).hidden = link !== "online" || name !== wanted();
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${wanted()}` ? "page" : null;
  for (const name of ["offline", "locked"]) $(name).hidden = link !== name;
  for (const name of ["alarms", "state"]) $(name).hidden = link !== "online";
  if (link === "online") VIEWS[wanted()]();
  else if (link !== "unknown") for (const name of ["part", "boxing", "events"]) $(name).close();
}

function setLink(now) {
  if (now === link) return;
  link = now;
  $("offline-since").textContent = heardAt ? `Last heard at ${words.when(heardAt)}. Still trying.` : "Still trying.";
  if (link === "online" || link === "locked") readSession(); // a restart ends every login
  arrange();
}

function showStatus(status) {
  document.title = `${status.station} · depthgate`;
  $("station").textContent = status.station;
  $("recipe").textContent = `Recipe ${status.recipe}${status.label ? ` · label ${status.label}` : ""}`;
  $("state").textContent = words.STATES[status.state];
  $("state").className = `tag ${status.state === "ready" ? "pass" : "fault"}`;
  $("simulated").hidden = !status.simulated;
  $("shadow").hidden = !status.shadow;
  refill($("alarms"), status.alarms, () =>
    Object.entries(status.alarms).map(([name, detail]) =>
      html("li", {}, sign("fault"), html("span", {}, html("b", {}, words.alarm(name)), ` ${words.sentence(detail)}`)),
    ),
  );
}

/** Only the Live view asks for pictures, so the station draws none for the others. */
async function follow() {
  const view = wanted();
  const answer = await get(view === "live" ? "live" : "status", {}, SILENT_S);
  heardAt = Date.now();
  showStatus(answer.status);
  if (view === "live") showLive(answer);
  setLink("online");
  if (view === "setup") await followSetup(answer.status);
}

addEventListener("hashchange", () => (wanted() === "live" ? follow().finally(arrange) : arrange()));
addEventListener("unhandledrejection", (event) => {
  notice(event.reason.message, "reject");
  if (event.reason instanceof Refusal) event.preventDefault();
});
document.addEventListener("visibilitychange", () => document.hidden && setLink("unknown"));

for (;;) {
  if (!document.hidden) await follow().catch((refusal) => setLink(refusal.status === 401 ? "locked" : "offline"));
  await pause(EVERY_S);
}
