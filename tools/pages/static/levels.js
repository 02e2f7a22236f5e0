// The hierarchy level that is chosen: its buttons, and its regions' outlines.

import { byId, element, press } from "./page.js";

export class Levels {
  chosen = 0; // it comes back after a frame that has no hierarchy
  #snapshot = null;
  #onchoose;

  constructor(onchoose) {
    this.#onchoose = onchoose;
  }

  /** The level that is lit is always the one that is drawn. */
  show(snapshot) {
    this.#snapshot = snapshot;
    const [group, levels] = [byId("levels"), snapshot?.levels ?? []];
    const button = ({ name }, level) => element("button", { onclick: () => this.choose(level) }, name);
    if (levels.length > Math.max(group.children.length, 1)) group.replaceChildren(...levels.map(button));
    [...group.children].forEach((each, level) => (each.disabled = level >= levels.length));
    press(group.children, Math.min(this.chosen, levels.length - 1));
  }

  choose(level) {
    this.chosen = Math.max(0, Math.min(level, byId("levels").children.length - 1));
    this.show(this.#snapshot);
    this.#onchoose();
  }

  /** Every region faintly, or only that of a `segment`. The pen counts in the frame's pixels, `scale` to one on screen. */
  draw(pen, scale, segment = null) {
    const [snapshot, all] = [this.#snapshot, segment === null];
    const regions = snapshot.regions(this.chosen);
    const cells = all ? snapshot.outline(this.chosen) : snapshot.borders(regions.map((region) => region === regions[segment]));
    const path = new Path2D();
    path.addPath(cells, { a: snapshot.width / snapshot.columns, d: snapshot.height / snapshot.rows });
    Object.assign(pen, { strokeStyle: "white", globalAlpha: all ? 0.4 : 1, lineWidth: (all ? 1 : 2) / scale });
    pen.stroke(path);
  }
}
