// Things and the map from above, as sent by `encode_scene`: boxes on the picture, a list, and the map with its key.

import { byId, chip, drawBitmap, element, setText, showList, swatch } from "./page.js";

const MOST_ROWS = 10; // of things, beyond which the list scrolls
let rows = 0;

export function drawBoxes(snapshot) {
  const canvas = byId("box-layer");
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  const pen = Object.assign(canvas, { width, height }).getContext("2d");
  if (!snapshot) return;
  const scales = [width / snapshot.width, height / snapshot.height];
  const line = (width < 500 * devicePixelRatio ? 14 : 18) * devicePixelRatio;
  Object.assign(pen, { font: `600 ${line * 0.68}px Inter, system-ui, sans-serif`, textBaseline: "middle", lineWidth: 1.5 * devicePixelRatio });
  const boxes = snapshot.things.map((thing) => [thing, ...thing.box.map((side, at) => side * scales[at % 2])]);
  for (const [{ colour }, left, top, right, bottom] of boxes) {
    pen.strokeStyle = `rgb(${colour})`;
    pen.strokeRect(left, top, right - left, bottom - top);
  }
  const taken = []; // the nearest things come first, so they keep their labels
  for (const [{ words, colour }, left, top, , bottom] of boxes) {
    const text = words.filter((word, at) => !at || / m(\/s)?$/.test(word)).join(" · "); // the colour tells if it moves
    const length = pen.measureText(text).width + line / 2;
    const x = Math.max(0, Math.min(left, width - length));
    const isFree = (y) => taken.every(([from, to, row]) => x >= to || x + length <= from || Math.abs(y - row) >= line);
    const y = [Math.max(0, top - line), bottom].find(isFree);
    if (y === undefined) continue;
    taken.push([x, x + length, y]);
    pen.fillStyle = `rgb(${colour})`;
    pen.fillRect(x, y, length, line);
    pen.fillStyle = "black";
    pen.fillText(text, x + line / 4, y + line * 0.54);
  }
}

export function showScene(snapshot) {
  const { things = [], map, mapKey = [], nearest = "" } = snapshot ?? {};
  drawBoxes(snapshot);
  // The list never shrinks: not every frame has a thing, and the page must not jump.
  rows = Math.min(Math.max(rows, things.length), MOST_ROWS);
  byId("thing-panel").hidden = byId("boxes").disabled = !rows;
  byId("things").style.setProperty("--rows", rows);
  setText(byId("thing-count"), String(things.length));
  const row = ({ colour, words: [name, ...facts] }) =>
    element("li", {}, swatch(colour), element("span", { className: "name" }, name), facts.join(" · "));
  byId("things").replaceChildren(...things.map(row));
  byId("metres").hidden = !map;
  byId("no-metres").hidden = Boolean(map) || !snapshot;
  setText(byId("nearest"), nearest);
  showList(byId("map-key"), mapKey, chip);
  drawBitmap(byId("top-down"), map);
}
