// Pictures with layers over them, and the box that a chart is drawn in.

import { html, svg } from "./dom.js";

/** The box around the figure learns the shape too, so that the next picture in it starts out right. */
export function keepShape({ target: image }) {
  for (const box of [image.parentNode, image.closest(".fitted").parentNode]) {
    box?.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
  }
}

export function figure(source, caption, ...layers) {
  const image = source && html("img", { src: source, alt: caption ?? "", decoding: "sync", load: keepShape });
  return html(
    "div",
    { class: "fitted" },
    html("figure", {}, image, layers, caption && html("figcaption", {}, caption)),
  );
}

/** A layer whose coordinates run from 0 to 1 across the picture. */
export const layer = (name, shapes) =>
  svg("svg", { class: name, viewBox: "0 0 1 1", preserveAspectRatio: "none" }, shapes);

export const outlines = (pictures) =>
  layer(
    "outlines",
    pictures.outlines.map((points) => svg("polygon", { points: points.join(" ") })),
  );

export const map = (pictures) => pictures.map && html("img", { class: "map", src: pictures.map, alt: "" });

export const boxLayer = (boxes) =>
  layer(
    "marked",
    boxes.map(([x, y, width, height]) => svg("rect", { x, y, width, height })),
  );

/** The colours of a picture of heights, with the height at each end. */
export function heightKey({ height_span_mm: [low, high] }) {
  return html("div", { class: "key" }, `${low.toFixed(1)}`, html("i"), `${high.toFixed(1)} mm`);
}

export const percent = (share) => `${(100 * share).toFixed(2)}%`;

export const chart = (label, ...shapes) =>
  html("div", { class: "chart" }, svg("svg", { role: "img", "aria-label": label }, shapes));

export function bar(left, width, height, tone) {
  return svg("rect", {
    x: percent(left),
    y: percent(1 - height),
    width: percent(width),
    height: percent(height),
    class: tone,
  });
}

export const level = (share, name) =>
  svg("line", { x1: 0, x2: "100%", y1: percent(1 - share), y2: percent(1 - share), class: name });
