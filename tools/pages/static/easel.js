// The frame being corrected: its picture, its labels, the model's doubt, and the marks that are not in the labels yet.

import { byId, element, onNextFrame } from "./page.js";
import { Viewport } from "./viewport.js";

const SURE_DIMMING = 0.7; // how dark the doubt view makes what the model is sure of
const FULL_DOUBT = 128; // of 255: an even chance, which is not dimmed at all
const SMOOTH_BELOW = 4; // screen pixels to one of the frame's; from here the picture shows its pixels

const abgr = ([red, green, blue]) => 0xff000000 | (blue << 16) | (green << 8) | red;

/** A canvas on which pixel i has the colour `colourOf(i, x + y)`. */
function raster(width, height, colourOf) {
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let y = 0, at = 0; y < height; y++) for (let x = 0; x < width; x++, at++) pixels[at] = colourOf(at, x + y);
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export class Easel {
  room = byId("easel");
  canvas = byId("stage");
  viewport = new Viewport(this.room, () => this.redraw());
  frame = null; // {snapshot, picture, labels, doubt}, and the `kinds` that the labels index
  shows = { labels: true, outlines: false, doubt: false };
  level = 0;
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
    const [plain, stripes] = [new Uint32Array(256), new Uint32Array(256)];
    kinds.forEach(({ colour, any }, label) => {
      plain[label] = abgr(colour);
      stripes[label] = abgr(any ? [0, 0, 0] : colour);
    });
    this.#tint = raster(snapshot.width, snapshot.height, (at, diagonal) => (diagonal & 6 ? plain : stripes)[labels[at]]);
    this.#shade = null;
    this.viewport.fit([snapshot.width, snapshot.height]);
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

  /** Strokes a path that counts in the cells of the segment map. */
  outline(pen, path, lineWidth, alpha) {
    const { width, height, columns, rows } = this.frame.snapshot;
    const scaled = new Path2D();
    scaled.addPath(path, { a: width / columns, d: height / rows });
    Object.assign(pen, { strokeStyle: "white", globalAlpha: alpha, lineWidth: lineWidth / this.viewport.scale });
    pen.stroke(scaled);
  }

  #draw() {
    const { canvas, frame, shows } = this;
    const { scale, span, corner, size } = this.viewport;
    Object.assign(canvas.style, { width: `${span[0] * scale}px`, height: `${span[1] * scale}px` });
    [canvas.width, canvas.height] = span.map((side) => Math.round(side * scale * devicePixelRatio));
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
      const { columns, rows, segments } = frame.snapshot;
      this.#shade ??= raster(columns, rows, (at) => (255 * Math.max(0, 1 - frame.doubt[segments[at]] / FULL_DOUBT)) << 24);
      pen.globalAlpha = SURE_DIMMING;
      pen.drawImage(this.#shade, 0, 0, ...size);
    }
    if (shows.outlines) this.outline(pen, frame.snapshot.outline(this.level), 1, 0.4);
    this.decorate(pen);
  }
}
