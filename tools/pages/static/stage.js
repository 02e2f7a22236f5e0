// The frame on show, with the outlines of the chosen hierarchy level and the pointer. Each layer is an element,
// so the browser scales, fades and hides it. Points are [x, y] in the frame's own pixels.

import { byId, element, press } from "./page.js";

class Stage {
  node = byId("stage");
  frame = byId("frame"); // which holds the layers, and is larger than `node` when it is zoomed
  snapshot = null;
  size = [16, 9];
  level = 0; // the chosen one, which comes back after a frame that has no hierarchy
  point = null;
  segment = null; // under that point
  onaim = () => {};

  constructor() {
    byId("outlines").oninput = () => this.showOutlines();
    byId("opacity").oninput = () => this.#fade();
    this.#fade();
  }

  show(snapshot) {
    this.snapshot = snapshot;
    this.frame.classList.toggle("empty", !snapshot);
    if (snapshot) {
      this.size = [snapshot.width, snapshot.height];
      document.body.style.setProperty("--aspect", (snapshot.pixelAspect * snapshot.width) / snapshot.height);
      byId("cells").setAttribute("viewBox", `0 0 ${snapshot.columns} ${snapshot.rows}`);
    }
    this.#showLevel();
  }

  /** The point at a place on the screen, such as an event's. */
  locate({ x, y }) {
    const { left, top, width, height } = this.frame.getBoundingClientRect();
    return [((x - left) / width) * this.size[0], ((y - top) / height) * this.size[1]];
  }

  /** The nearest point within the frame. */
  confine(point) {
    return point.map((at, axis) => Math.max(0.5, Math.min(at, this.size[axis] - 0.5)));
  }

  /** Puts the pointer at a point, or away for null, and outlines the region there. */
  aim(point) {
    this.point = point;
    byId("pen").hidden = !point;
    [byId("pen").style.left, byId("pen").style.top] = (point ?? [0, 0]).map((at, axis) => `${(100 * at) / this.size[axis]}%`);
    const segment = point && this.snapshot && this.snapshot.segmentAt(point);
    if (segment === null) byId("region").removeAttribute("d");
    else if (segment !== this.segment) byId("region").setAttribute("d", this.snapshot.borders(this.level, segment));
    this.segment = segment;
    this.onaim();
  }

  chooseLevel(level) {
    this.level = Math.max(0, Math.min(level, byId("levels").children.length - 1));
    byId("outlines").checked = true;
    this.#showLevel();
  }

  showOutlines(shown = byId("outlines").checked) {
    byId("outlines").checked = shown;
    byId("outline").setAttribute("d", shown && this.snapshot ? this.snapshot.borders(this.level) : "");
  }

  #fade() {
    byId("opacity-value").value = `${byId("opacity").value}%`;
    this.frame.style.setProperty("--opacity", byId("opacity-value").value);
  }

  /** The level that is lit is always the one that is drawn. */
  #showLevel() {
    const [group, levels] = [byId("levels"), this.snapshot?.levels ?? []];
    const button = ({ name }, level) => element("button", { onclick: () => this.chooseLevel(level) }, name);
    if (levels.length > Math.max(group.children.length, 1)) group.replaceChildren(...levels.map(button));
    [...group.children].forEach((each, level) => (each.disabled = level >= levels.length));
    press(group.children, Math.min(this.level, levels.length - 1));
    this.showOutlines();
    this.segment = undefined; // its region is another now
    this.aim(this.point);
  }
}

export const stage = new Stage();
