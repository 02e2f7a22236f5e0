// The live view's picture, with its overlay, outlines and the region under the pointer, and the controls for them.

import { Levels } from "./levels.js";
import { byId, onNextFrame } from "./page.js";

export class Stage {
  canvas = byId("stage");
  snapshot = null;
  overlay = null; // a canvas of any size, stretched over the picture
  levels = new Levels(() => {
    byId("outlines").checked = true;
    this.redraw();
  });
  pointer = null; // {x, y} as fractions of the picture's sides
  decorate = () => {}; // draws over the overlay, given the pen
  ondraw = () => {};
  #switch = byId("overlay");

  constructor() {
    for (const type of ["pointermove", "pointerdown"]) this.canvas.addEventListener(type, (event) => this.#point(event));
    // A finger hides what it points at, so its place stays when it lifts.
    this.canvas.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.#point(null));
    for (const input of [byId("opacity"), byId("outlines"), this.#switch]) input.addEventListener("input", () => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  keys = {
    "[": () => this.levels.choose(this.levels.chosen - 1),
    "]": () => this.levels.choose(this.levels.chosen + 1),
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
    if (snapshot) document.body.style.setProperty("--aspect", (snapshot.pixelAspect * snapshot.width) / snapshot.height);
    this.levels.show(snapshot);
    this.redraw();
  }

  get pointedSegment() {
    return this.snapshot && this.pointer && this.snapshot.segmentAt(this.pointer);
  }

  redraw = onNextFrame(() => {
    this.#draw();
    this.ondraw();
  });

  #point(event) {
    this.pointer = event && { x: event.offsetX / this.canvas.clientWidth, y: event.offsetY / this.canvas.clientHeight };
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
    pen.scale(width / snapshot.width, height / snapshot.height);
    const scale = canvas.clientHeight / snapshot.height;
    if (byId("outlines").checked) this.levels.draw(pen, scale);
    if (this.pointedSegment !== null) this.levels.draw(pen, scale, this.pointedSegment);
    pen.restore();
    pen.globalAlpha = 1;
    this.decorate(pen);
  }
}
