// Drawing, moving and resizing boxes over a picture, by finger or mouse. A box is [x, y, width, height] in its pixels.

import { fill, svg } from "./dom.js";

const MIN_PX = 4;
const MAX_BOXES = 32;
const FINE = 500; // steps along the width of a picture whose boxes are shares of it

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const between = ([x0, y0], [x1, y1]) => [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)];

export class Boxes {
  kind = "region"; // one box; or "ignored" or "defect": any number
  editable = false;
  boxes = [];
  before = []; // the boxes as a drag began
  size = [1, 1];
  #dragTo = null;

  constructor(layer, onEdit) {
    this.layer = layer;
    layer.addEventListener("pointerdown", (event) => this.editable && this.#start(event));
    // Chromium would take a quick drag for a fling, and spend the next tap on stopping it.
    layer.addEventListener("touchstart", (event) => this.editable && event.preventDefault(), { passive: false });
    layer.addEventListener("pointermove", (event) => this.#dragTo?.(this.#point(event)));
    layer.addEventListener("lostpointercapture", () => (this.#finish(), onEdit()));
  }

  show(settings) {
    Object.assign(this, settings);
    this.layer.setAttribute("viewBox", `0 0 ${this.size.join(" ")}`);
    this.layer.classList.toggle("drawing", this.editable);
    const [x, y, width, height] = this.boxes[0] ?? [];
    const outside =
      this.kind === "region" &&
      this.boxes.length > 0 &&
      svg("path", {
        class: "outside",
        d: `M0 0H${this.size[0]}V${this.size[1]}H0zM${x} ${y}h${width}v${height}h${-width}z`,
      });
    fill(
      this.layer,
      outside,
      this.boxes.map((box, index) => this.#shape(box, index)),
    );
  }

  /** For boxes from 0 to 1 across a picture. */
  showShares(kind, aspect, shares) {
    const size = [FINE, Math.round(FINE / aspect)];
    const boxes = shares.map((box) => box.map((share, place) => share * size[place % 2]));
    this.show({ kind, editable: true, size, boxes });
  }

  get shares() {
    return this.boxes.map((box) => box.map((value, place) => clamp(value / this.size[place % 2], 0, 1)));
  }

  #shape([x, y, width, height], index) {
    const r = this.size[0] / 55;
    const corners = [
      [x, y],
      [x + width, y],
      [x + width, y + height],
      [x, y + height],
    ];
    const removes = (corner) => this.kind !== "region" && corner === 1;
    const handles = corners.map(([cx, cy], corner) =>
      svg("circle", {
        cx,
        cy,
        r: removes(corner) ? 1.3 * r : 0.8 * r,
        class: removes(corner) ? "remove" : null,
        "data-corner": corner,
      }),
    );
    const cross =
      this.kind !== "region" &&
      svg("path", { class: "cross", d: `M${x + width - r / 2} ${y - r / 2}l${r} ${r}m0 ${-r}l${-r} ${r}` });
    return svg(
      "g",
      { class: this.kind, "data-index": index },
      svg("rect", { x, y, width, height }),
      this.editable && [handles, cross],
    );
  }

  #point(event) {
    const { left, top, width, height } = this.layer.getBoundingClientRect();
    const shares = [(event.clientX - left) / width, (event.clientY - top) / height];
    return shares.map((share, axis) => Math.round(clamp(share, 0, 1) * this.size[axis]));
  }

  #start(event) {
    const from = this.#point(event);
    const held = event.target.closest("g");
    const index = held ? Number(held.dataset.index) : this.kind === "region" ? 0 : this.boxes.length;
    const [x, y, width, height] = this.boxes[index] ?? [];
    const opposite = [
      [x + width, y + height],
      [x, y + height],
      [x, y],
      [x + width, y],
    ][event.target.dataset.corner];
    const moves = held && !opposite && (width < this.size[0] || height < this.size[1]);
    const moved = ([toX, toY]) => [
      clamp(x + toX - from[0], 0, this.size[0] - width),
      clamp(y + toY - from[1], 0, this.size[1] - height),
      width,
      height,
    ];
    this.before = [...this.boxes];
    this.layer.setPointerCapture(event.pointerId);
    if (event.target.classList.contains("remove")) this.before = this.boxes = this.boxes.toSpliced(index, 1);
    else if (index < MAX_BOXES) {
      this.#dragTo = (to) =>
        this.show({ boxes: this.before.toSpliced(index, 1, moves ? moved(to) : between(opposite ?? from, to)) });
    }
  }

  /** A tap or a sliver is no box. */
  #finish() {
    this.#dragTo = null;
    const slight = this.boxes.some((box) => !this.before.includes(box) && Math.min(box[2], box[3]) < MIN_PX);
    this.show({ boxes: slight ? this.before : this.boxes });
  }
}
