// What each step of the guide says, and what can be pressed in it.

import { confirmed, html } from "../shared/dom.js";
import { change } from "../shared/login.js";
import { said } from "../shared/plain.js";
import * as words from "../shared/words.js";
import { parts } from "./tiles.js";

const ENOUGH_PARTS = 60; // below which the threshold is a cautious estimate
const COMPARING =
  "Made marks are spots and dents that the station draws on good parts. " +
  "One that lies near the threshold may pass after any new fit.";

const line = (text) => text && html("p", {}, text);
const warning = (text) => text && html("p", { class: "warning" }, text);
const button = (text, click, kind = null, isOff = false) =>
  html("button", { class: kind, click, disabled: isOff ? "" : null }, text);
const send = (step, body) => () => change(`guide/${step}`, body);

/** A `progress` of 0 stands for work of unknown length. */
export function panelOf(guide, review, isActivating) {
  const { buttons, lines, ...panel } = PANELS[guide.step](guide, review, isActivating);
  return {
    ...panel,
    lines: lines.filter(Boolean),
    buttons: [button("Cancel", cancel, "quiet"), ...buttons.filter(Boolean)],
  };
}

const PANELS = {
  empty: (guide) => ({
    title: guide.shows_empty ? "Clear the belt" : "Get good parts ready",
    lines: [
      guide.shows_empty &&
        line("Take every part off the belt or the fixture. Let the belt run, and keep hands out of the picture."),
    ],
    buttons: [button(guide.shows_empty ? "The belt is empty" : "Start", send("capture"), "primary")],
  }),

  capture: (guide) => ({
    title: guide.wants_parts ? `${guide.parts} of ${guide.wanted_parts} good parts` : "Keep the view clear…",
    progress: guide.parts / guide.wanted_parts,
    lines: guide.wants_parts
      ? [
          line("Send good parts through, not touching, and turned as they come in production."),
          guide.not_kept && warning(`Not counted. ${said(guide.not_kept)}`),
          ...pictureWarnings(),
        ]
      : [],
    buttons: [
      button("Start again", again),
      button("That is enough", send("finish"), "primary", guide.parts < guide.min_parts),
    ],
  }),

  captured: (guide) => ({
    title: guide.job === "teach" ? "Nothing was learned" : words.count(guide.parts, "good part"),
    lines: [
      guide.job !== "teach" &&
        line("Look through them. Touch any that is not good, to leave it out with those that lay beside it."),
      guide.job === "fresh" &&
        guide.parts < ENOUGH_PARTS &&
        line(`With under ${ENOUGH_PARTS} parts, more good ones will be rejected.`),
      ...pictureWarnings(),
    ],
    buttons: [guide.job !== "teach" && button("Start again", again), button("Learn", learn, "primary")],
  }),

  fit: (guide) => ({
    title: "Learning",
    progress: guide.progress ? guide.progress.done / guide.progress.total : 0,
    lines: [line(words.progress(guide.progress)), line("This takes some minutes, and goes on if you leave the page.")],
    buttons: [],
  }),

  review: (guide, review, isActivating) => ({
    title: guide.job === "fresh" ? "What was found" : "What would change",
    lines: [
      guide.job === "fresh" && line("Check that the line follows your part, and that the sizes are right."),
      review.blinder ? warning(said(review.blinder)) : guide.job !== "fresh" && line(COMPARING),
    ],
    buttons: [
      button("Try it on parts", send("try"), guide.job === "fresh" ? "primary" : null, isActivating),
      applying(guide, review, isActivating),
    ],
  }),

  try: (guide, review, isActivating) => ({
    title: "Try it",
    lines: [
      line(tryingInWords(guide)),
      parts.length > 0 && line(tally()),
      guide.not_kept && warning(`Not judged. ${said(guide.not_kept)}`),
    ],
    buttons: [
      guide.job !== "teach" && button("Start again", again),
      guide.wants_parts === false && button("Try more", send("try")),
      applying(guide, review, isActivating),
    ],
  }),
};

function tryingInWords({ wants_parts }) {
  if (wants_parts === undefined) return "Loading the recipe…";
  return wants_parts
    ? "Send a few good parts through, and some bad ones. These verdicts go nowhere else."
    : "The try has ended.";
}

function tally() {
  const count = (verdict) => parts.filter((part) => part.verdict === verdict).length;
  const last = words.reason(parts.at(-1).reason).toLowerCase();
  return `${count("pass")} passed, ${count("reject")} rejected, ${count("fault")} not inspected. The last: ${last}.`;
}

/** One line for each kind, with its latest advice. */
function pictureWarnings() {
  const byKind = Map.groupBy(
    parts.flatMap((part) => part.warnings),
    (text) => text.split(":")[0],
  );
  return [...byKind.values()].map((texts) => warning(`${words.count(texts.length, "part")} with ${texts.at(-1)}.`));
}

function applying({ job, product, step }, { blinder }, isActivating) {
  const action = job === "fresh" ? "Go live" : "Apply";
  const question = blinder
    ? ["Let bad parts through?", said(blinder), "Use it anyway"]
    : [`Put ${product} in use?`, "It judges every part from the next one on, and the PLC gets its verdicts.", action];
  const apply = async () =>
    (await confirmed(...question)) && change("guide/apply", { allow_escapes: Boolean(blinder) });
  return button(action, apply, job === "fresh" && step === "review" ? null : "primary", isActivating);
}

const learn = () => change("guide/fit", { leave_out: parts.filter((part) => part.isLeftOut).map((part) => part.name) });

async function again() {
  if (await confirmed("Start again?", "The parts shown so far are not used.", "Start again"))
    await change("guide/again");
}

async function cancel() {
  if (await confirmed("Cancel this set-up?", "Nothing on the line changes.", "Cancel it", "Go on"))
    await change("guide/cancel");
}
