// The times that the line moved wrongly, each with its clip.

import { get, pause } from "../shared/api.js";
import { $, empty, fill, html } from "../shared/dom.js";
import { figure } from "../shared/figure.js";
import * as words from "../shared/words.js";

const PICTURE_S = 0.15;

export async function offerEvents() {
  const { events } = await get("process");
  $("open-events").hidden = !events.length;
  $("open-events").textContent = `Line events (${events.length})`;
  $("open-events").onclick = () => open(events);
}

function open(events) {
  const stage = html("div", { class: "stage" });
  const rows = events.map((event) => html("button", { click: () => choose(event) }, ...describe(event)));
  const choose = (chosen) => {
    rows.forEach((row, index) => (row.ariaPressed = events[index] === chosen));
    play(chosen, stage);
  };
  fill(
    $("events"),
    html(
      "div",
      { class: "title" },
      html("h1", {}, "The line moved wrongly"),
      html("button", { click: () => $("events").close() }, "Close"),
    ),
    stage,
    html("aside", {}, rows),
  );
  $("events").showModal();
  choose(events[0]);
}

function describe({ started_at, ended_at, peak_score, threshold }) {
  const lasted = ended_at ? `${((new Date(ended_at) - new Date(started_at)) / 1000).toFixed(0)} s` : "Not ended";
  const peak = `score ${words.score(peak_score)}, threshold ${words.score(threshold)}`;
  return [html("b", {}, words.when(started_at)), html("span", { class: "muted" }, `${lasted} · ${peak}`)];
}

/** It goes round until another clip takes its place, or the dialog closes. */
async function play(event, stage) {
  const waiting = empty(event.clip ? "Loading the clip…" : "No clip of this event is kept.");
  fill(stage, waiting);
  if (!event.clip) return;
  const { pictures } = await get(`process/${encodeURIComponent(event.id)}/clip`);
  const shown = figure(pictures[0], "Clip");
  waiting.replaceWith(shown);
  for (let at = 1; shown.checkVisibility(); at += 1) {
    await pause(PICTURE_S);
    shown.querySelector("img").src = pictures[at % pictures.length];
  }
}
