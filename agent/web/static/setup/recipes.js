// The station's recipes and its audit trail.

import { get } from "../shared/api.js";
import { $, confirmed, html, refill } from "../shared/dom.js";
import { change } from "../shared/login.js";
import { plain, sentence } from "../shared/plain.js";
import * as words from "../shared/words.js";

let rollback = null; // the recipe in use, and the one that a rollback leads to

export async function showRecipes() {
  const [{ recipes, rollback: target }, { entries }] = await Promise.all([get("recipes"), get("audit")]);
  const inUse = recipes.find((recipe) => recipe.active);
  const to = recipes.find((recipe) => recipe.sha === target?.sha && recipe.name === target.name);
  rollback = inUse && to && { inUse, to };
  $("roll-back").disabled = !rollback;
  const isOffered = (recipe) => recipe.current || recipe.used_at;
  const rows = (some) => some.map((recipe) => recipeRow(recipe, inUse, to));
  const untried = recipes.filter((recipe) => !isOffered(recipe));
  refill($("recipes"), [recipes, target], () => rows(recipes.filter(isOffered).sort(byUse)));
  refill($("untried-recipes"), recipes, () => rows(untried));
  $("untried").hidden = !untried.length;
  $("untried-count").textContent = `Refused or never used (${untried.length})`;
  refill($("audit"), entries, () =>
    entries.length ? entries.map(auditRow) : html("li", { class: "muted" }, "No change yet."),
  );
}

const byUse = (first, second) => second.active - first.active || second.use_order - first.use_order;
const lines = (first, ...others) =>
  html(
    "div",
    {},
    first,
    others.map((line) => line && html("span", { class: "muted" }, line)),
  );
const thresholds = (recipe) => recipe.thresholds.map(words.score).join(", ");
const whatChanged = (recipe) => recipe.change ?? "as first taught";
const made = (recipe) => `made ${words.when(recipe.made_at)}${recipe.made_by ? ` by ${recipe.made_by}` : ""}`;
const named = (recipe) => `${recipe.name}, ${whatChanged(recipe)} (${made(recipe)})`;

function recipeRow(recipe, inUse, before) {
  if (recipe.error) return html("li", {}, lines(html("b", {}, recipe.name), plain(recipe.error)));
  const use = async () => {
    if (await confirmed(`Switch to ${recipe.name}?`, `From the next part on: ${named(recipe)}.`, "Switch")) {
      const asked = { sha: recipe.sha, name: recipe.name, of: inUse?.sha };
      await change("activate", asked, recipe.current ? "operator" : "engineer");
    }
  };
  const used = recipe.used_at && `Put in use ${words.when(recipe.used_at)} by ${recipe.used_by}`;
  return html(
    "li",
    {},
    lines(
      html("span", {}, html("b", {}, recipe.name), `: ${whatChanged(recipe)}`),
      `Threshold ${thresholds(recipe)} · ${made(recipe)}`,
      recipe === before ? `Served last. ${used ?? ""}` : used,
    ),
    recipe.active ? html("span", { class: "tag pass" }, "In use") : html("button", { click: use }, "Switch"),
  );
}

function auditRow({ at, who, action, before, after, detail }) {
  const side = (value) => (value?.sha ? `${value.name} at ${thresholds(value)}` : String(value));
  const isCleared = after == null && ["mark", "label"].includes(action);
  const sides = [before, after].filter((value) => value != null && !Array.isArray(value)).map(side);
  const what = isCleared ? [`${action} cleared`, ...sides.map((was) => `it was ${was}`)] : [action, sides.join(" → ")];
  const told = detail && plain(detail.replace(/^Revised from .*? by .*?: /, ""));
  return html("li", {}, lines(sentence(what.filter(Boolean).join(": ")), `${words.when(at)} · ${who}`, told));
}

$("roll-back").addEventListener("click", async () => {
  const { inUse, to } = rollback;
  const by = inUse.used_by ? ` by ${inUse.used_by} at ${words.when(inUse.used_at)}` : "";
  const text = `This undoes the change${by}: ${inUse.name}, ${whatChanged(inUse)}. It goes back to ${named(to)}.`;
  if (await confirmed(`Roll back to ${to.name} at threshold ${thresholds(to)}?`, text, "Roll back")) {
    await change("rollback", { of: inUse.sha });
  }
});
