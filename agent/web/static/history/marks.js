// Saying what a recorded part really was, and where its defects are.

import { get } from "../shared/api.js";
import { confirmed, fill, html, notice } from "../shared/dom.js";
import { change } from "../shared/login.js";
import { drawDefects } from "./defect-boxes.js";
import { askKind, nameDefect } from "./kinds.js";

/** Every view that shows marks hears of a new one by the event `marked`. */
export async function setMark(id, mark, boxes = [], role = "operator") {
  const reply = await change("mark", { id, truth: mark, boxes }, role);
  if (reply) document.dispatchEvent(new CustomEvent("marked", { detail: { id, mark } }));
  return reply;
}

/** `pictures` is a promise. Pressing the mark that a part has takes it off again. */
export function markButtons(part, pictures, onChange) {
  const buttons = html("div", { class: "buttons" });
  const boxing = html("button", { hidden: "", click: async () => drawDefects(await pictures, part.boxes, saveBoxes) });
  const naming = html("button", { click: name }, "Name the defect");
  const saveBoxes = (boxes) => save("bad", boxes);
  pictures.then(({ map }) => (boxing.hidden = !map)).catch(() => {});

  function draw() {
    boxing.textContent = part.boxes.length ? "Edit the boxes" : "Box the defect";
    const button = (mark) =>
      html("button", { "aria-pressed": part.mark === mark, click: () => press(mark) }, `Really ${mark}`);
    fill(buttons, button("good"), button("bad"));
  }

  async function press(mark) {
    const boxes = part.boxes.length ? " and its boxes" : "";
    if (part.mark === mark) {
      const loss = `The copy of its frame${boxes} will be deleted, and new recipes are no longer checked against it.`;
      if (await confirmed("Take the mark off?", loss, "Take it off")) await save(null);
    } else if (!boxes || (await confirmed("Mark it really good?", "Its boxes will no longer count.", "Really good"))) {
      await save(mark);
    }
  }

  async function save(mark, boxes = []) {
    const reply = await setMark(part.id, mark, boxes);
    if (!reply) return false;
    const use = reply.kept ? "New recipes are checked against it." : "It has no picture, so nothing can learn from it.";
    notice(mark ? `Marked as really ${mark}. ${use}` : "The mark is removed.", "pass");
    await reload();
    return true;
  }

  async function name() {
    const kind = await askKind("What is wrong with this part?", part.kind !== null);
    if (kind && (await nameDefect(part.id, kind))) await reload();
  }

  async function reload() {
    Object.assign(part, await get(`parts/${part.id}`));
    draw();
    onChange();
  }

  draw();
  return [naming, boxing, buttons];
}
