// The camera's live picture, with the region that is inspected drawn over it.

import { get } from "./api.js";
import { Boxes } from "./boxes.js";
import { empty, fill, html, svg } from "./dom.js";
import { keepShape } from "./figure.js";

export class CameraPicture {
  size = null; // of the last frame
  #image = html("img", { alt: "What the camera sees", load: keepShape });
  #layer = svg("svg", { class: "boxes" });
  #figure = html("figure", {}, this.#image, this.#layer);
  #none = empty("The camera gives no picture.");
  #coverage = html("p", { class: "muted coverage" });

  constructor(node, onEdit = () => {}) {
    this.region = new Boxes(this.#layer, onEdit);
    this.#none.hidden = this.#figure.hidden = true;
    fill(node, html("div", { class: "fitted" }, this.#figure, this.#none), this.#coverage);
  }

  async follow() {
    const camera = await get("camera", {}, 3);
    this.#none.hidden = Boolean(camera?.picture);
    this.#figure.hidden = !camera?.picture;
    if (camera?.picture) [this.#image.src, this.size] = [camera.picture, camera.size];
    const distance = camera?.distance_mm ? ` · ${camera.distance_mm} mm away` : "";
    this.#coverage.textContent =
      camera?.coverage == null ? "" : `Depth on ${(100 * camera.coverage).toFixed(1)}% of the region${distance}`;
    this.#layer.toggleAttribute("hidden", String(this.size) !== String(this.region.size));
  }
}
