// Choosing the batch's label from those that the recipe knows.

import { $, html, notice, refill } from "../shared/dom.js";
import { change } from "../shared/login.js";

/** A PLC or the command line may have set one that is spelt otherwise, or that was never taught. */
export function showLabel(known, label) {
  $("batch").hidden = !known.length;
  const option = (value, text) => html("option", { value, selected: value === (label ?? "") ? "" : null }, text);
  const foreign = label && !known.includes(label) && option(label, `${label} (not in the list)`);
  if (foreign) foreign.disabled = true;
  refill($("label"), [known, label], () => [
    option("", "None: triggers bring it"),
    foreign || null,
    known.map((name) => option(name, name)),
  ]);
}

$("label-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const reply = await change("label", { label: $("label").value }, "operator");
  if (reply) notice(reply.label ? `Parts are checked against ${reply.label}.` : "The batch has no label now.", "pass");
});
