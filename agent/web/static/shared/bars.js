// What stands under the header of every view: the alarms, and any change of recipe or set-up that is under way.

import { $, confirmed, html, refill, sign } from "./dom.js";
import { change } from "./login.js";
import { plain, said } from "./plain.js";
import * as words from "./words.js";

const DONE_SHOWN_MS = 12e3; // from when this panel first sees it
const OUTCOME_KEPT_S = 600; // a panel that was away for less than this still learns how a change ended
const OVERRULE = "; --allow-escapes";

let doneSince = { key: null, ms: 0 };

export function showAlarms({ alarms, simulated }) {
  refill($("alarms"), alarms, () =>
    Object.entries(alarms)
      .filter(([name]) => name !== "no_recipe") // which the lamp and the guide say
      .map(([name, detail]) =>
        html(
          "li",
          {},
          sign("fault"),
          html("span", {}, html("b", {}, words.alarm(name, simulated)), ` ${plain(detail)}`),
        ),
      ),
  );
}

/** It goes by what the station reports, so no outcome depends on one request getting through. */
export function showChange(latest) {
  const key = latest && JSON.stringify([latest.id, latest.who, latest.state, latest.candidate, latest.error]);
  if (doneSince.key !== key) doneSince = { key, ms: Date.now() };
  const isRoutine = latest?.state === "done" && !latest.warning && !latest.effect;
  const isOver = latest?.ended_ago_s > OUTCOME_KEPT_S || (isRoutine && Date.now() - doneSince.ms > DONE_SHOWN_MS);
  const dismiss = () => (sessionStorage.setItem("dismissed", key), ($("change").hidden = true));
  $("change").hidden = !latest || isOver || sessionStorage.getItem("dismissed") === key;
  if ($("change").hidden) return;
  $("change").className = `bar ${latest.error ? "reject" : latest.warning ? "fault" : latest.recipe ? "pass" : ""}`;
  refill($("change"), key, () => [
    html("span"),
    overruling(latest),
    latest.state === "working"
      ? html("button", { click: () => cancel(latest) }, "Cancel the change")
      : html("button", { class: "quiet", click: dismiss }, "Dismiss"),
  ]);
  $("change").firstChild.textContent = changeInWords(latest);
}

export function showGuideBar(guide, isInView) {
  $("guiding").hidden = !guide || isInView;
  if (guide) $("guiding-words").textContent = `${words.GUIDE_JOBS[guide.job]}: ${guide.product}, by ${guide.who}.`;
}

function changeInWords({ state, who, progress, error, recipe, effect, warning }) {
  if (state === "working") return `${who} is changing the recipe. ${words.progress(progress)}`;
  if (state === "failed") return `Nothing was changed. ${said(error)}`;
  return [`The change by ${who} is made, and ${recipe} is now in use.`, effect, warning && said(warning)].join(" ");
}

async function cancel({ id, who }) {
  if (await confirmed(`Cancel the change by ${who}?`, "The recipe in use stays.", "Cancel the change", "Let it run")) {
    await change("cancel", { id });
  }
}

/** The refused recipe is in the station's store, so it need not be made again. */
function overruling({ action, error, effect, candidate, of }) {
  if (!error?.includes(OVERRULE)) return null;
  const ask = async () => {
    if (!(await confirmed("Let bad parts through?", `${said(error)} ${effect ?? ""}`, "Use it anyway"))) return;
    if (action === "rollback") await change("rollback", { of, allow_escapes: true });
    else await change("activate", { ...candidate, of, allow_escapes: true });
  };
  return html("button", { click: ask }, "Use it anyway…");
}

// Dialogs open below the bars, so that none hides an alarm.
new ResizeObserver(() => document.body.style.setProperty("--top", `${$("top").offsetHeight}px`)).observe($("top"));
