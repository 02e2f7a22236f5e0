// What the live view's overlay can show, the key to its colours, and the figures under the pointer.

import { byId, chip, classes, coloured, drawBitmap, element, setText, showList, swatch } from "./page.js";
import { stage } from "./stage.js";

const BLACK = [0, 0, 0];
const MOVING = [255, 235, 60];
const STILL = [140, 148, 160];
const MEANINGS = {
  sky: "",
  ground: "lies flat; not always drivable",
  solid: "upright, and blocks the view",
  porous: "upright, with gaps to see through",
  object: "on the ground, and may move",
};

const percent = (share) => `${Math.round(100 * share)}%`;
const mix = (from, to, share) => from.map((part, at) => Math.round(part + (to[at] - part) * share));

/** A class's kinds, unless it has only its own name. */
function finerKinds(kinds, label) {
  const own = kinds.filter((kind) => kind.label === label);
  return own.some(({ name }) => name !== classes[label].name) ? own : [];
}

function classKey(kinds) {
  const rows = classes.map(({ name, colour }, label) => [colour, name, MEANINGS[name], finerKinds(kinds, label)]);
  return [...rows, [BLACK, "unknown", "covered, dark or dazzled; never clear"]];
}

// A layer gives each segment's `colour`, and its `key` as rows of a colour, a name, a meaning and any kinds.
// An overlay that no snapshot has had an `offer` of has no button.
const KINDS = {
  name: "Kinds",
  offer: ({ kinds }) => classes.some((_, label) => finerKinds(kinds, label).length),
  colour: (snapshot, segment) => snapshot.kind(segment)?.colour ?? BLACK,
  key: ({ kinds }) => classKey(kinds),
};
const CLASSES = {
  name: "Classes",
  offer: () => true,
  colour: (snapshot, segment) => classes[snapshot.kind(segment)?.label]?.colour ?? BLACK,
  key: () => classKey([]),
};
const MOTION = {
  name: "Motion",
  offer: ({ moving }) => moving.some((share) => share >= 0),
  colour: ({ moving }, segment) => (moving[segment] >= 0 ? mix(STILL, MOVING, moving[segment] / 100) : BLACK),
  key: () => [[STILL, "still", "on the ground"], [MOVING, "moving", "over the ground"], [BLACK, "unknown", "or no history yet"]],
};
const overlays = [KINDS, CLASSES, MOTION];

/** The layer of the summed posteriors of the classes `labels`. */
function posteriorMap({ name, colour }, ...labels) {
  const sum = (row) => (row ? labels.reduce((total, label) => total + row[label], 0) : 0);
  const row = (share, meaning) => [mix(BLACK, colour, share), `${name} ${percent(share)}`, meaning];
  const map = {
    colour: (snapshot, segment) => mix(BLACK, colour, sum(snapshot.posteriors(segment))),
    key: () => [row(1, "certain"), row(0.5, "an even chance"), row(0, "or unknown")],
    canvas: element("canvas", {}),
  };
  const [title, onclick] = [`The posterior of ${name}; brighter is more likely`, () => enlarge(enlarged === map ? null : map)];
  return Object.assign(map, { button: element("button", { onclick, title }, map.canvas, swatch(colour), name) });
}

// The three main classes, then those that are vertical.
const maps = classes.map((entry, label) => posteriorMap(entry, label));
maps.splice(2, 0, posteriorMap({ name: "vertical", colour: [232, 237, 244] }, 2, 3, 4));

let chosen = KINDS;
let enlarged = null; // the map that is shown in its place

export function enlarge(map, overlay = chosen) {
  [enlarged, chosen] = [map, overlay];
  byId("overlay").checked = true;
  showLayers(stage.snapshot);
}

export function showLayers(snapshot) {
  if (!snapshot) return maps.forEach(({ canvas }) => drawBitmap(canvas, null));
  for (const { offer, button } of overlays) button.hidden &&= !offer(snapshot);
  const shown = enlarged ?? (chosen.button.hidden ? CLASSES : chosen);
  for (const layer of [...overlays, ...maps]) layer.button.ariaPressed = layer === shown;
  for (const map of maps) snapshot.paint(map.canvas, (segment) => map.colour(snapshot, segment));
  snapshot.paint(byId("tint"), (segment) => shown.colour(snapshot, segment));
  showList(byId("key"), shown.key(snapshot), ([colour, name, meaning, kinds = []]) => {
    const words = [element("b", {}, name), element("span", { className: "quiet" }, meaning)];
    const head = element("div", { className: "meaning" }, kinds.length ? "" : swatch(colour), ...words);
    return element("div", {}, head, element("div", { className: "chips" }, ...kinds.map(chip)));
  });
}

export function readOut() {
  const { snapshot, point, segment } = stage;
  const posteriors = segment === null ? null : snapshot.posteriors(segment);
  [...byId("posteriors").children].forEach((bar, label) => {
    bar.style.setProperty("--share", percent(posteriors?.[label] ?? 0));
    setText(bar.lastChild, posteriors ? percent(posteriors[label]) : "–");
  });
  if (segment === null) return setText(byId("pointed"), "Point at the picture, or touch it, to read its labels");
  const moving = snapshot.moving[segment] >= 0 && `moving ${snapshot.moving[segment]}%`;
  const facts = [snapshot.guess(segment), moving, `pixel ${point.map(Math.floor).join(", ")}`, `segment ${snapshot.ids[segment]}`];
  setText(byId("pointed"), facts.filter(Boolean).join(" · "));
}

for (const overlay of overlays) {
  overlay.button = element("button", { onclick: () => enlarge(null, overlay), hidden: overlay !== CLASSES }, overlay.name);
  byId("layers").append(overlay.button);
}
byId("maps").append(...maps.map(({ button }) => button));
for (const { name, colour } of classes) {
  const figure = element("output", { id: `posterior-${name}`, ariaLive: "off" }, "–");
  byId("posteriors").append(coloured(element("div", {}, element("span", {}, name), figure), colour));
}
