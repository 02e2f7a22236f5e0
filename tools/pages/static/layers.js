// What the live view's overlay can show, the key to its colours, and the figures under the pointer.

import { byId, classes, coloured, element, setText, swatch } from "./page.js";
import { chip } from "./scene.js";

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
const classColour = (row) => (row ? classes[row.indexOf(Math.max(...row))].colour : BLACK);
const mix = (from, to, share) => from.map((part, at) => Math.round(part + (to[at] - part) * share));

// Each gives a segment's colour. One that a snapshot does not `offer` has no button.
const overlays = [
  {
    name: "Kinds",
    offer: ({ kinds }) => kinds.some(({ name, label }) => name !== classes[label].name),
    colour: (snapshot, segment) => snapshot.kind(segment)?.colour ?? BLACK,
  },
  { name: "Classes", offer: () => true, colour: (snapshot, segment, posteriors) => classColour(posteriors) },
  {
    name: "Motion",
    offer: ({ moving }) => moving.some((share) => share >= 0),
    colour: ({ moving }, segment) => (moving[segment] >= 0 ? mix(STILL, MOVING, moving[segment]) : BLACK),
  },
];
const [KINDS, CLASSES, MOTION] = overlays;

// The three main classes, then those that are vertical. Each map is the sum of its classes' posteriors.
const maps = classes.map((entry, label) => ({ ...entry, labels: [label] }));
maps.splice(2, 0, { name: "vertical", colour: [232, 237, 244], labels: [2, 3, 4] });

export class Layers {
  #stage;
  #overlay = KINDS;
  #enlarged = null; // the map that is shown in its place
  #keyed = "";
  #shares = classes.map(({ name, colour }) => {
    const figure = element("output", { id: `posterior-${name}`, ariaLive: "off" }, "–");
    byId("posteriors").append(coloured(element("div", {}, element("span", {}, name), figure), colour));
    return figure;
  });

  constructor(stage) {
    this.#stage = stage;
    for (const overlay of overlays) {
      const onclick = () => ((this.#overlay = overlay), this.enlarge(null));
      overlay.button = element("button", { onclick, hidden: overlay !== CLASSES }, overlay.name);
      byId("layers").append(overlay.button);
    }
    for (const map of maps) {
      map.canvas = element("canvas", {});
      const onclick = () => this.enlarge(this.#enlarged === map ? null : map);
      const title = `The posterior of ${map.name}; brighter is more likely`;
      map.button = element("button", { onclick, title }, map.canvas, swatch(map.colour), map.name);
      byId("maps").append(map.button);
    }
  }

  enlarge(map) {
    this.#enlarged = map;
    this.#stage.bare = false;
    this.show(this.#stage.snapshot);
  }

  show(snapshot) {
    if (!snapshot) {
      for (const { canvas } of maps) canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
      return this.#stage.show(null, null);
    }
    for (const { offer, button } of overlays) button.hidden &&= !offer(snapshot);
    const overlay = this.#overlay.button.hidden ? CLASSES : this.#overlay;
    for (const layer of [...overlays, ...maps]) layer.button.ariaPressed = layer === (this.#enlarged ?? overlay);
    this.#showKey(snapshot.kinds, this.#enlarged ?? overlay);

    const posteriors = Array.from(snapshot.ids, (_, segment) => snapshot.posteriors(segment));
    for (const { labels, colour, canvas } of maps) {
      const shares = posteriors.map((row) => (row ? labels.reduce((sum, label) => sum + row[label], 0) : 0));
      snapshot.paint(shares.map((share) => mix(BLACK, colour, share)), canvas);
    }
    const paint = () => snapshot.paint(posteriors.map((row, segment) => overlay.colour(snapshot, segment, row)));
    this.#stage.show(snapshot, this.#enlarged?.canvas ?? paint());
  }

  readOut() {
    const { snapshot, pointer, pointedSegment: segment } = this.#stage;
    const posteriors = segment === null ? null : snapshot.posteriors(segment);
    this.#shares.forEach((figure, label) => {
      figure.parentNode.style.setProperty("--share", percent(posteriors?.[label] ?? 0));
      setText(figure, posteriors ? percent(posteriors[label]) : "–");
    });
    if (segment === null) return setText(byId("pointed"), "Point at the picture, or touch it, to read its labels");
    const facts = [
      posteriors ? `${snapshot.kind(segment).name} ${percent(snapshot.confidence[segment])}` : "unknown",
      snapshot.moving[segment] >= 0 && `moving ${percent(snapshot.moving[segment])}`,
      `pixel ${Math.floor(pointer.x * snapshot.width)}, ${Math.floor(pointer.y * snapshot.height)}`,
      `segment ${snapshot.ids[segment]}`,
    ];
    setText(byId("pointed"), facts.filter(Boolean).join(" · "));
  }

  #showKey(kinds, overlay) {
    const keyed = JSON.stringify([kinds, overlay.name]);
    if (keyed === this.#keyed) return;
    this.#keyed = keyed;
    const entry = (colour, name, meaning, chips = []) => {
      const words = [element("b", {}, name), element("span", { className: "quiet" }, meaning)];
      const head = element("div", { className: "meaning" }, chips.length ? "" : swatch(colour), ...words);
      return element("div", {}, head, element("div", { className: "chips" }, ...chips));
    };
    if (maps.includes(overlay)) {
      const share = (part, meaning) => entry(mix(BLACK, overlay.colour, part), `${overlay.name} ${percent(part)}`, meaning);
      return byId("key").replaceChildren(share(1, "certain"), share(0.5, "an even chance"), share(0, "or unknown"));
    }
    const ofClass = ({ name, colour }, label) => {
      const own = overlay === KINDS ? kinds.filter((kind) => kind.label === label) : [];
      const finer = own.some((kind) => kind.name !== name) ? own : [];
      return entry(colour, name, MEANINGS[name], finer.map((kind) => chip(kind.colour, kind.name)));
    };
    const motion = [entry(STILL, "still", "on the ground"), entry(MOVING, "moving", "over the ground")];
    const unknown = entry(BLACK, "unknown", overlay === MOTION ? "or no history yet" : "covered, dark or dazzled; never clear");
    byId("key").replaceChildren(...(overlay === MOTION ? motion : classes.map(ofClass)), unknown);
  }
}
