// Naming kinds of defect: on one part, or on a whole group of rejects that look alike.

import { get } from "../shared/api.js";
import { $, closed, empty, fill, html, notice } from "../shared/dom.js";
import { change } from "../shared/login.js";
import { showThumbnails, tileOf } from "../shared/part-tiles.js";
import * as words from "../shared/words.js";

const MAX_GROUPS = 12;

/** Returns a known kind or a new one, or "" if the person cancels. */
export async function askKind(title, canTakeBack = false) {
  const dialog = $("kind");
  const { kinds } = await get("kinds");
  const answer = (value, label = value, tone = null) =>
    html("button", { type: "button", class: tone, click: () => dialog.close(value) }, label);
  const name = html("input", { maxlength: 64, required: "", autocomplete: "off" });
  const known = kinds.map((kind) => answer(kind));
  const form = html(
    "form",
    { submit: (event) => (event.preventDefault(), dialog.close(name.value.trim())) },
    html("h1", {}, title),
    html("div", { class: "buttons known" }, known, canTakeBack && answer("unknown", "No name")),
    html("label", {}, "A new name", name),
    html("div", { class: "buttons" }, answer("", "Cancel", "quiet"), html("button", { class: "primary" }, "Save")),
  );
  fill(dialog, form);
  dialog.returnValue = "";
  dialog.showModal();
  return closed(dialog);
}

export async function nameDefect(id, kind) {
  const reply = await change("mark", { id, truth: "bad", kind }, "operator");
  if (reply) document.dispatchEvent(new CustomEvent("marked", { detail: { id, mark: "bad" } }));
  return reply;
}

async function showGroups() {
  const groups = (await get("kinds")).groups.slice(0, MAX_GROUPS);
  fill($("groups"), groups.length ? groups.map(groupOf) : empty("The product's recent rejects all have a name."));
  if (!$("grouping").open) $("grouping").showModal();
  await showThumbnails(groups.flat());
}

/** Only the parts whose picture the person has been shown are named. */
function groupOf(parts) {
  const tiles = parts.map((part) => tileOf(Object.assign(part, { picked: true })));
  const button = html("button", { class: "primary", click: nameAll }, "Name these");
  const title = `${words.count(parts.length, "part")} · ${words.defect({ ...parts[0].defect, kind: null })}`;

  async function nameAll() {
    const picked = parts.filter((part) => part.picked && part.isShown);
    if (!picked.length) return notice("None of these parts is picked.");
    const kind = await askKind(`What is wrong with ${words.count(picked.length, "part")}?`);
    if (!kind) return;
    button.disabled = true;
    let named = 0;
    while (named < picked.length && (await nameDefect(picked[named].id, kind))) named += 1;
    if (named === picked.length) notice(`${words.count(named, "part")} named ${kind}.`, "pass");
    await showGroups();
  }

  return html("section", {}, html("h2", {}, title, button), html("div", { class: "tiles" }, tiles));
}

$("open-groups").addEventListener("click", showGroups);
$("close-groups").addEventListener("click", () => $("grouping").close());
