// Picking the rejects that were really good, for the recipe to learn.

import { setMark } from "../history/marks.js";
import { go } from "../shared/address.js";
import { get } from "../shared/api.js";
import { $, empty, fill } from "../shared/dom.js";
import { change } from "../shared/login.js";
import { showThumbnails, tileOf } from "../shared/part-tiles.js";
import * as words from "../shared/words.js";

let parts = []; // each with whether it is `picked`
let query = {};

export async function openGoodToo(recipe) {
  [parts, query] = [[], { verdict: "reject", recipe }];
  fill($("candidates"));
  $("picking").showModal();
  await addPage();
}

async function addPage() {
  $("more-candidates").hidden = true;
  const asked = query;
  const page = await get("parts", asked);
  const added = page.parts.filter((part) => part.mark !== "bad" && part.reason !== "foreign_object");
  const tiles = added.map((part) => tileOf(Object.assign(part, { picked: part.mark === "good" })));
  parts.push(...added);
  $("candidates").append(...(parts.length ? tiles : [empty("This product has no rejects on record.")]));
  $("more-candidates").hidden = !page.next;
  query = { ...asked, ...page.next };
  showCount();
  await showThumbnails(added);
}

function showCount() {
  $("picked-count").textContent = `${words.count(parts.filter((part) => part.picked).length, "part")} picked`;
}

async function preview() {
  for (const part of parts.filter(({ picked, mark }) => picked !== (mark === "good"))) {
    const mark = part.picked ? "good" : null;
    if (!(await setMark(part.id, mark, [], "engineer"))) return;
    part.mark = mark;
  }
  if (!(await change("guide/begin", { job: "teach" }))) return;
  $("picking").close();
  go("guide");
}

$("candidates").addEventListener("click", showCount);
$("more-candidates").addEventListener("click", addPage);
$("undo-picking").addEventListener("click", () => $("picking").close());
$("preview-teaching").addEventListener("click", preview);
