// Which part of the frame is on screen. Zooming enlarges the frame's element, and panning scrolls the stage around it.

import { byId, drawBitmap, setText } from "./page.js";
import { stage } from "./stage.js";

const LARGEST_PIXEL = 32; // on screen
const SMOOTH_BELOW = 4; // screen pixels to one of the frame's; from here the picture shows its pixels

let zoom = 1; // 1 shows the whole frame
let layers = {};

/** Screen pixels to the height of one of the frame's. */
export const scale = () => stage.frame.getBoundingClientRect().height / stage.size[1];

/** The left, top, right and bottom of the part on screen, in whole pixels. */
export function bounds() {
  const { left, top, right, bottom } = stage.node.getBoundingClientRect();
  const [from, to] = [stage.locate({ x: left, y: top }), stage.locate({ x: right, y: bottom })];
  return [...from.map((at) => Math.max(0, Math.floor(at))), ...to.map(Math.ceil)];
}

export function centre() {
  const { x, y, width, height } = stage.node.getBoundingClientRect();
  return stage.locate({ x: x + width / 2, y: y + height / 2 }).map(Math.round);
}

function onScreen([x, y]) {
  const { left, top, width, height } = stage.frame.getBoundingClientRect();
  return { x: left + (x / stage.size[0]) * width, y: top + (y / stage.size[1]) * height };
}

/** Zooms, and brings `point` as near as it can to a `place` on the screen. By default it stays where it is. */
export function magnify(factor, point = centre(), place = onScreen(point)) {
  zoom = Math.max(1, Math.min(zoom * factor, (zoom * LARGEST_PIXEL) / scale()));
  stage.frame.style.setProperty("--zoom", zoom);
  setText(byId("zoom-fit"), `${Number(zoom.toPrecision(2))}×`);
  const { x, y } = onScreen(point);
  stage.node.scrollBy(x - place.x, y - place.y);
}

/** Takes a bitmap of the frame's size for each canvas, by its id. Left to shrink one, a browser loses thin strokes. */
export function drawLayers(bitmaps) {
  layers = bitmaps;
  for (const [id, bitmap] of Object.entries(layers)) drawBitmap(byId(id), bitmap, Math.min(1, scale() * devicePixelRatio));
  byId("picture").style.imageRendering = scale() < SMOOTH_BELOW ? "auto" : "pixelated";
  byId("tints").style.imageRendering = scale() < 1 ? "auto" : "pixelated";
}

new ResizeObserver(() => drawLayers(layers)).observe(stage.frame);
