// A part's measurements: drawn on its picture, and listed.

import { html, svg } from "../shared/dom.js";
import { layer, percent } from "../shared/figure.js";

const tone = ({ ok, value }) => (ok ? "pass" : value === null ? "fault" : "reject");

/** To a hundredth, unless that would put a value on the other side of a limit. */
function number({ value, min, max }) {
  if (value === null) return "?";
  const rounded = Number(value.toFixed(Math.abs(value) < 1000 ? 2 : 0));
  const isOutside = (shown) => shown < (min ?? -Infinity) || shown > (max ?? Infinity);
  return String(isOutside(rounded) === isOutside(value) ? rounded : value);
}

export function limits({ min, max }) {
  if (min !== null && max !== null) return `${min} to ${max}`;
  return min !== null ? `at least ${min}` : max !== null ? `at most ${max}` : "";
}

/** Layers for the upright picture of a part. `lines` is by name, in shares of that picture. */
export function drawnMeasurements({ measurements = {} }, lines) {
  const placed = Object.entries(measurements).filter(([name]) => lines[name]?.length);
  const shapes = placed.map(([name, measured]) =>
    lines[name].map((line, index) =>
      svg("polyline", { points: line.join(" "), class: `${tone(measured)}${index ? " reference" : ""}` }),
    ),
  );
  const labels = placed.map(([name, measured]) => label(lines[name][0], measured));
  return [layer("measured", shapes), svg("svg", { class: "measured" }, labels)];
}

/** Over or under its line, on the side towards the middle of the picture. */
function label(line, measured) {
  const [xs, ys] = [0, 1].map((axis) => line.map((point) => point[axis]));
  const [x, y] = [xs, ys].map((along) => (Math.min(...along) + Math.max(...along)) / 2);
  const isUpright = line.length === 2 && Math.abs(xs[0] - xs[1]) < Math.abs(ys[0] - ys[1]);
  const place = isUpright
    ? { y: percent(y), dx: x > 0.5 ? "-0.3em" : "0.3em", dy: "0.35em", "text-anchor": x > 0.5 ? "end" : "start" }
    : y > 0.5
      ? { y: percent(Math.min(...ys)), dy: "-0.25em", "text-anchor": "middle" }
      : { y: percent(Math.max(...ys)), dy: "1em", "text-anchor": "middle" };
  return svg("text", { x: percent(x), ...place, class: tone(measured) }, number(measured));
}

/** Those that failed come first, and say their limits. */
export function listedMeasurements({ measurements = {} }) {
  const entries = Object.entries(measurements).sort(([, first], [, second]) => first.ok - second.ok);
  const items = entries.map(([name, measured]) =>
    html(
      "li",
      { class: tone(measured) },
      `${name} `,
      html("b", {}, `${number(measured)} ${measured.unit}`.trim()),
      !measured.ok && measured.value !== null && ` (${limits(measured)})`,
    ),
  );
  return items.length > 0 && html("ul", { class: "measurements" }, items);
}
