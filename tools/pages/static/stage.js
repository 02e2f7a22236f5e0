// The live view's picture, with its overlay, outlines and the region under the pointer, and the controls for them.

import { byId, element, onNextFrame, press } from "./page.js";

export class Stage {
  canvas = byId("stage");
  snapshot = null;
  overlay = null; // a canvas of any size, stretched over the picture
  level = 0;
  pointer = null; // {x, y} as fractions of the picture's sides
  decorate = () => {}; // draws over the overlay, given the pen
  ondraw = () => {};
  #switch = byId("overlay");

  constructor() {
    this.canvas.addEventListener("pointermove", (event) => this.#point(this.locate(event)));
    this.canvas.addEventListener("pointerdown", (event) => this.#point(this.locate(event)));
    // A finger hides what it points at, so its place stays when it lifts.
    this.canvas.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.#point(null));
    for (const input of [byId("opacity"), byId("outlines"), this.#switch]) input.addEventListener("input", () => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  keys = {
    "[": () => this.chooseLevel(this.level - 1),
    "]": () => this.chooseLevel(this.level + 1),
    o: () => byId("outlines").click(),
    h: () => this.#switch.click(),
  };

  /** Whether the picture is shown alone. */
  get bare() {
    return !this.#switch.checked && !this.#switch.disabled;
  }

  set bare(value) {
    this.#switch.checked = !value;
    this.redraw();
  }

  show(snapshot, overlay) {
    Object.assign(this, { snapshot, overlay });
    const buttons = byId("levels");
    if (snapshot) document.body.style.setProperty("--aspect", (snapshot.pixelAspect * snapshot.width) / snapshot.height);
    // A frame with no evidence has no hierarchy; the buttons stay as they were.
    if (snapshot?.levels.length > buttons.children.length) {
      const button = ({ name }, level) => element("button", { onclick: () => this.chooseLevel(level) }, name);
      buttons.replaceChildren(...snapshot.levels.map(button));
    }
    this.#showLevels();
    this.redraw();
  }

  chooseLevel(level) {
    this.level = Math.max(0, Math.min(level, (this.snapshot?.levels.length ?? 1) - 1));
    byId("outlines").checked = true;
    this.#showLevels();
    this.redraw();
  }

  /** The level that is lit is the one that is drawn. The choice comes back with a frame that has it. */
  #showLevels() {
    const [buttons, count] = [[...byId("levels").children], this.snapshot?.levels.length ?? 0];
    byId("levels").hidden = buttons.length < 2;
    buttons.forEach((button, level) => (button.disabled = level >= count));
    press(buttons, Math.min(this.level, count - 1));
  }

  locate({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    return { x: (clientX - left) / width, y: (clientY - top) / height };
  }

  get pointedSegment() {
    return this.snapshot && this.pointer && this.snapshot.segmentAt(this.pointer);
  }

  redraw = onNextFrame(() => {
    this.#draw();
    this.ondraw();
  });

  #point(pointer) {
    this.pointer = pointer;
    this.redraw();
  }

  #draw() {
    const { canvas, snapshot } = this;
    const width = (canvas.width = Math.round(canvas.clientWidth * devicePixelRatio));
    const height = (canvas.height = Math.round(canvas.clientHeight * devicePixelRatio));
    const opacity = byId("opacity").valueAsNumber;
    byId("opacity-value").value = `${opacity}%`;
    if (!snapshot) return;

    const pen = canvas.getContext("2d");
    if (snapshot.picture) pen.drawImage(snapshot.picture, 0, 0, width, height);
    if (this.bare) return;
    pen.imageSmoothingEnabled = false;
    pen.globalAlpha = snapshot.picture ? opacity / 100 : 1;
    pen.drawImage(this.overlay, 0, 0, width, height);

    pen.save();
    pen.scale(width / snapshot.columns, height / snapshot.rows);
    pen.strokeStyle = "white";
    pen.lineWidth = snapshot.columns / canvas.clientWidth;
    pen.globalAlpha = 0.4;
    if (byId("outlines").checked) pen.stroke(snapshot.outline(this.level));
    const segment = this.pointedSegment;
    if (segment !== null) {
      const regions = snapshot.regions(this.level);
      Object.assign(pen, { globalAlpha: 1, lineWidth: 2 * pen.lineWidth, lineCap: "square" });
      pen.stroke(snapshot.borders(regions.map((region) => region === regions[segment])));
    }
    pen.restore();
    pen.globalAlpha = 1;
    this.decorate(pen);
  }
}
