// Things and the scan, as sent by `encode_scene`: boxes on the picture, a list, and a map from above.

import { byId, element, swatch } from "./page.js";
import { unpack } from "./snapshot.js";

const THING = [116, 200, 243];
export const MOVING = [255, 110, 130];
const CLEAR = [100, 72, 24];
const OBSTACLE = [255, 255, 255];
const UNSEEN = [14, 17, 22];
const REACH = 25; // metres, at most

export const chip = (colour, text) => element("span", {}, swatch(colour), text);
const mapKey = { clear: CLEAR, obstacle: OBSTACLE, "not seen": UNSEEN, thing: THING, "moving thing": MOVING };
byId("map-key").append(...Object.entries(mapKey).map(([text, colour]) => chip(colour, text)));

const colourOf = (thing) => (thing.moves ? MOVING : THING);
const distance = ({ position }) => (position ? Math.hypot(...position) : Number.MAX_VALUE);
const metres = (thing) => (thing.position ? `${distance(thing).toFixed(distance(thing) < 10 ? 1 : 0)} m` : "");
const font = (pixels) => `600 ${pixels}px Inter, system-ui, sans-serif`;

export async function decodeScene({ moving, things, scan }) {
  const floats = (text) => unpack(text, Float32Array);
  for (const thing of things) if (distance(thing) > scan?.far) thing.position = null; // beyond the scan it is a guess
  return {
    moving: await floats(moving),
    things: things.sort((one, other) => distance(one) - distance(other) || one.id - other.id),
    scan: scan && { ...scan, bearings: await floats(scan.bearings), ranges: await floats(scan.ranges) },
  };
}

/** Gives a function that says whether a label's place is free, and takes it. So the nearest things keep their labels. */
function placer() {
  const taken = [];
  return (x, y, width, height) =>
    taken.every(([left, top, right, bottom]) => x >= right || x + width <= left || y >= bottom || y + height <= top) &&
    taken.push([x, y, x + width, y + height]);
}

export function drawBoxes(pen, width, snapshot) {
  const scale = width / snapshot.width;
  const line = (width < 500 * devicePixelRatio ? 14 : 18) * devicePixelRatio;
  Object.assign(pen, { font: font(line * 0.68), textBaseline: "middle", lineWidth: 1.5 * devicePixelRatio });
  const boxes = snapshot.things.map((thing) => [thing, ...thing.box.map((side) => side * scale)]);
  for (const [thing, left, top, right, bottom] of boxes) {
    pen.strokeStyle = `rgb(${colourOf(thing)})`;
    pen.strokeRect(left, top, right - left, bottom - top);
  }
  const place = placer();
  for (const [thing, left, top, , bottom] of boxes) {
    const text = `${thing.kind} ${thing.id}${thing.position ? ` · ${metres(thing)}` : ""}`;
    const length = pen.measureText(text).width + line / 2;
    const x = Math.max(0, Math.min(left, width - length));
    const y = [Math.max(0, top - line), bottom].find((y) => place(x, y, length, line));
    if (y === undefined) continue;
    pen.fillStyle = `rgb(${colourOf(thing)})`;
    pen.fillRect(x, y, length, line);
    pen.fillStyle = `rgb(${UNSEEN})`;
    pen.fillText(text, x + line / 4, y + line * 0.54);
  }
}

export function showScene(snapshot) {
  const { things = [], scan } = snapshot ?? {};
  // Once there, they stay: not every frame has a thing, and the page must not jump.
  if (things.length) byId("things").hidden = byId("boxes").disabled = false;
  const row = (thing) => {
    const name = element("span", { className: "name" }, `${thing.kind} ${thing.id}${thing.moves ? ", moving" : ""}`);
    return element("li", {}, swatch(colourOf(thing)), name, metres(thing));
  };
  byId("things").replaceChildren(...things.map(row));
  byId("metres").hidden = !scan;
  byId("no-metres").hidden = Boolean(scan) || !snapshot;
  if (scan) drawTopDown(byId("top-down"), scan, things);
}

/** The camera's foot is at the bottom middle, and ahead is up. Only ground that was seen clear is filled. */
function drawTopDown(canvas, { bearings, ranges, near, far }, things) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(width / 2, height - 10);
  const ring = far > 10 ? 5 : far > 5 ? 2 : 1;
  const scale = Math.max(height - 14, 1) / Math.min(REACH, 5 * ring);
  const at = (bearing, range) => [-scale * range * Math.sin(bearing), -scale * range * Math.cos(bearing)];
  const half = (bearings[1] - bearings[0]) / 2 || 0;

  const [clear, obstacles] = [new Path2D(), new Path2D()];
  bearings.forEach((bearing, index) => {
    const end = Math.max(near, Math.min(ranges[index], far)); // NaN where it was not seen
    const [from, to] = [bearing - half, bearing + half];
    if (end > near) {
      clear.moveTo(...at(from, near));
      for (const corner of [at(from, end), at(to, end), at(to, near)]) clear.lineTo(...corner);
    }
    if (ranges[index] <= far) {
      const range = Number.isFinite(ranges[index]) ? ranges[index] : end;
      obstacles.moveTo(...at(from, range));
      obstacles.lineTo(...at(to, range));
    }
  });
  pen.fillStyle = `rgb(${CLEAR})`;
  pen.fill(clear);

  Object.assign(pen, { font: font(10), strokeStyle: "#ffffff28", fillStyle: "#93a0b2" });
  for (let range = ring; range < 5 * ring; range += ring) {
    pen.beginPath();
    pen.arc(0, 0, range * scale, Math.PI, 0);
    pen.stroke();
    pen.fillText(`${range} m`, 3, -range * scale - 3);
  }
  Object.assign(pen, { strokeStyle: `rgb(${OBSTACLE})`, fillStyle: "#e8edf4", lineWidth: 2, lineCap: "round" });
  pen.stroke(obstacles);
  pen.fill(new Path2D("M0-5 5 5H-5Z"));

  Object.assign(pen, { font: font(11), strokeStyle: `rgb(${UNSEEN})` });
  const place = placer();
  for (const thing of things.filter(({ position }) => position)) {
    const [x, y] = [-scale * thing.position[1], -scale * thing.position[0]];
    pen.fillStyle = `rgb(${colourOf(thing)})`;
    pen.beginPath();
    pen.arc(x, y, 4.5, 0, 2 * Math.PI);
    pen.stroke();
    pen.fill();
    if (place(x + 7, y - 6, pen.measureText(thing.id).width, 12)) pen.fillText(thing.id, x + 7, y + 4);
  }
}
