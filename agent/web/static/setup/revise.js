// Changing the recipe: ask, wait for the station's outcome, and say it.

import { get, pause } from "../shared/api.js";
import { confirmed, notice } from "../shared/dom.js";
import { change } from "../shared/login.js";
import { sentence } from "../shared/words.js";

/** Returns whether the new recipe serves. */
export async function changeRecipe(command, body) {
  let outcome = (await change(command, body))?.change;
  if (!outcome) return false;
  notice("Preparing the recipe. The line runs on with the one in use.", "", 3600);
  while (outcome.state === "working") {
    await pause(0.3);
    outcome = (await get(`changes/${outcome.id}`)).change;
  }
  if (outcome.state === "done") {
    const told = `${outcome.recipe} (${outcome.recipe_sha.slice(0, 8)}) is now in use.`;
    if (outcome.warning) notice(`${told} ${sentence(outcome.warning)}`, "fault", 60);
    else notice(told, "pass");
    return true;
  }
  const [cause, override] = sentence(outcome.error).split("; --allow-escapes");
  notice(`Nothing was changed. ${cause}.`, "reject", 20);
  return (
    override !== undefined &&
    (await confirmed("Let known bad parts through?", `${cause}.`, "Use it anyway")) &&
    changeRecipe(command, { ...body, allow_escapes: true })
  );
}
