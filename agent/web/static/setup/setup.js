// The Set-up view, with its lists of recipes and changes.

import { get, pause } from "../shared/api.js";
import { followCamera, showAreas } from "./areas.js";
import { $, confirmed, html, notice, refill } from "../shared/dom.js";
import { change } from "../shared/login.js";
import { changeRecipe } from "./revise.js";
import { showThreshold } from "./threshold.js";
import * as words from "../shared/words.js";

const REREAD_MS = 10e3;
const SETTLE_S = 0.5; // a recipe serves a moment before its choice and its audit entry are on the disk

let read = { serving: null, at: 0 };

export function openSetup() {
  read.serving = null;
}

/** Called twice a second. A change of recipe, by anyone, shows at once. */
export async function followSetup({ recipe, recipe_sha: sha, label }) {
  $("label").defaultValue = label ?? "";
  const serving = `${recipe} ${sha}`;
  const changed = serving !== read.serving;
  if (sha && (changed || Date.now() - read.at > REREAD_MS)) {
    read = { serving, at: Date.now() };
    reread().then(() => changed && pause(SETTLE_S).then(reread));
  }
  await followCamera();
}

async function reread() {
  const [{ recipes }, { entries }] = await Promise.all([get("recipes"), get("audit")]);
  refill($("recipes"), recipes, () => recipes.map(recipeRow));
  refill($("audit"), entries, () =>
    entries.length ? entries.map(auditRow) : html("li", { class: "muted" }, "No change yet."),
  );
  const setup = await get("setup");
  showAreas(setup);
  $("batch").hidden = !setup.needs_label;
  $("tuning").hidden = !setup.thresholds.length;
  if (setup.thresholds.length) showThreshold(setup);
}

const two = (first, second) => html("div", {}, first, html("span", { class: "muted" }, second));
const thresholds = (recipe) => recipe.thresholds.map(words.score).join(", ");
const named = (recipe) => `${recipe.name} (${recipe.sha.slice(0, 8)})`;

function recipeRow(recipe) {
  const facts =
    recipe.error ?? `${recipe.sha.slice(0, 8)} · threshold ${thresholds(recipe)} · made ${words.when(recipe.made_at)}`;
  const use = async () => {
    if (await confirmed(`Switch to ${named(recipe)}?`, "It judges every part from the next one on.", "Switch")) {
      changeRecipe("activate", { sha: recipe.sha, name: recipe.name });
    }
  };
  return html(
    "li",
    {},
    two(html("b", {}, recipe.name), facts),
    recipe.active
      ? html("span", { class: "tag pass" }, "In use")
      : !recipe.error && html("button", { click: use }, "Switch"),
  );
}

function auditRow({ at, who, action, before, after, detail }) {
  const side = (value) => (value?.sha ? `${named(value)} at ${thresholds(value)}` : String(value));
  const takenAway = after == null && ["mark", "label"].includes(action);
  const change = [before, takenAway ? "none" : after]
    .filter((value) => value != null && !Array.isArray(value))
    .map(side)
    .join(" → ");
  return html(
    "li",
    {},
    two(
      [words.sentence(action), change].filter(Boolean).join(": "),
      [words.when(at), who, detail].filter(Boolean).join(" · "),
    ),
  );
}

$("label-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const reply = await change("label", { label: $("label").value });
  if (!reply) return;
  notice(reply.label ? `Parts are checked against ${reply.label}.` : "The batch has no label now.", "pass");
  $("label").defaultValue = reply.label ?? "";
  $("label-form").reset(); // so that it follows the station again
});

$("roll-back").addEventListener("click", async () => {
  if (
    await confirmed(
      "Roll back?",
      "The recipe from before the last change judges every part from the next one on.",
      "Roll back",
    )
  ) {
    changeRecipe("rollback", {});
  }
});
