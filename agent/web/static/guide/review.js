// What a new recipe has found, and how it compares with the one in use.

import { html } from "../shared/dom.js";
import { figure } from "../shared/figure.js";
import { usable } from "../shared/plain.js";
import * as words from "../shared/words.js";

const table = (heads, rows) =>
  html(
    "table",
    {},
    html(
      "tr",
      {},
      heads.map((head) => html("th", {}, head)),
    ),
    rows.map((cells) =>
      html(
        "tr",
        {},
        cells.map((cell) => html("td", {}, cell)),
      ),
    ),
  );

export function review({ pictures, comparison, thresholds, marks, unit, summary }) {
  const shown = Object.entries(pictures).map(([caption, picture]) => figure(picture, caption));
  const compared = Object.entries(comparison).map(([title, counts]) => [title, ...counts]);
  const smallest = Object.entries(marks).map(([kind, size]) => [`A ${kind}`, size ? `${size} ${unit}` : "Not caught"]);
  return [
    shown.length > 0 && html("div", { class: "pair" }, shown),
    thresholds.length > 1 && table(["", "In use", "New"], [...compared, ["Threshold", ...thresholds.map(words.score)]]),
    smallest.length > 0 && table(["Made marks on good parts", "The smallest that is caught"], smallest),
    html(
      "ul",
      {},
      summary
        .map(usable)
        .filter(Boolean)
        .map((line) => html("li", {}, line)),
    ),
  ];
}
