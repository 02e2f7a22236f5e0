// The frame being corrected: its picture, its labels, the model's doubt, and the marks that are not in the labels yet.

import { Levels } from "./levels.js";
import { byId, onNextFrame } from "./page.js";
import { colourCells } from "./snapshot.js";
import { Viewport } from "./viewport.js";

const SURE_DIMMING = 0.7; // how dark the doubt view makes what the model is sure of
const FULL_DOUBT = 128; // of 255: an even chance, which is not dimmed at all
const SMOOTH_BELOW = 4; // screen pixels to one of the frame's; from here the picture shows its pixels

export class FrameCanvas {
  room = byId("room");
  canvas = byId("stage");
  viewport = new Viewport(this.room, () => this.redraw());
  frame = null; // {snapshot, picture, labels, doubt}, and the `kinds` that the labels index
  shows = { labels: true, outlines: false, doubt: false };
  levels = new Levels(() => this.redraw());
  decorate = () => {}; // draws last, with a pen that counts in the frame's pixels
  ondraw = () => {};
  #tint = null;
  #shade = null;

  constructor() {
    byId("opacity").oninput = () => this.redraw();
    for (const layer of Object.keys(this.shows)) byId(`show-${layer}`).onclick = () => this.toggle(layer);
  }

  toggle(layer, shown = !this.shows[layer]) {
    this.shows[layer] = shown;
    byId(`show-${layer}`).setAttribute("aria-pressed", shown);
    this.redraw();
  }

  show(frame) {
    if (this.frame?.picture !== frame.picture) this.frame?.picture.close();
    const { snapshot, labels, kinds } = (this.frame = frame);
    // A label that says only a class is hatched, by the one colour past the 256 ids.
    const hatched = new Uint16Array(labels);
    for (let y = 0, at = 0; y < snapshot.height; y++) {
      for (let x = 0; x < snapshot.width; x++, at++) if (!((x + y) & 6) && kinds[labels[at]].any) hatched[at] = 256;
    }
    this.#tint = colourCells(hatched, snapshot.width, [...kinds.map((kind) => kind.colour), [0, 0, 0]]);
    this.#shade = null;
    this.levels.show(snapshot);
    this.viewport.fit([snapshot.width, snapshot.height], snapshot.pixelAspect);
    this.redraw();
  }

  /** The row of the segment table at a point, or null outside the frame. */
  segmentAt([x, y]) {
    const { snapshot } = this.frame;
    return snapshot.segmentAt({ x: x / snapshot.width, y: y / snapshot.height });
  }

  redraw = onNextFrame(() => {
    this.#draw();
    this.ondraw();
  });

  #draw() {
    const { canvas, frame, shows } = this;
    const { scale, scales, span, corner, size } = this.viewport;
    Object.assign(canvas.style, { width: `${span[0] * scales[0]}px`, height: `${span[1] * scale}px` });
    [canvas.width, canvas.height] = span.map((side, axis) => Math.round(side * scales[axis] * devicePixelRatio));
    const opacity = byId("opacity").valueAsNumber;
    byId("opacity-value").value = `${opacity}%`;
    if (!frame) return;

    const pen = canvas.getContext("2d");
    pen.scale(canvas.width / span[0], canvas.height / span[1]);
    pen.translate(-corner[0], -corner[1]);
    pen.imageSmoothingEnabled = scale < SMOOTH_BELOW;
    pen.drawImage(frame.picture, 0, 0, ...size);
    if (shows.labels) {
      // Smoothing keeps a thin stroke in sight on a frame larger than the screen.
      Object.assign(pen, { imageSmoothingEnabled: scale < 1, imageSmoothingQuality: "medium", globalAlpha: opacity / 100 });
      pen.drawImage(this.#tint, 0, 0, ...size);
    }
    pen.imageSmoothingEnabled = false;
    if (shows.doubt) {
      this.#shade ??= frame.snapshot.paint(Array.from(frame.doubt, (doubt) => [0, 0, 0, 255 * Math.max(0, 1 - doubt / FULL_DOUBT)]));
      pen.globalAlpha = SURE_DIMMING;
      pen.drawImage(this.#shade, 0, 0, ...size);
    }
    if (shows.outlines) this.levels.draw(pen, scale);
    this.decorate(pen);
  }
}
