// The tools that make marks: the brush, the polygon and whole segments. marks.py says which pixels a mark covers.

import { byId, coloured } from "./page.js";
import { stage } from "./stage.js";
import { bounds, scale } from "./viewport.js";

const WIDTHS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256]; // in the frame's pixels
const MOST_POINTS = 20_000;
const CLOSE = 8; // screen pixels from the first corner within which a click ends the polygon

const distance = ([x0, y0], [x1, y1]) => Math.hypot(x1 - x0, y1 - y0);

/** Whether the box round `points` meets one of left, top, right and bottom. */
const touches = (points, box) => [0, 1].every((axis) => points.some((at) => at[axis] >= box[axis]) && points.some((at) => at[axis] <= box[axis + 2]));

export class Brush {
  tool = "brush";
  point = null; // where the pen is, or null when it is away
  draft = null; // the mark being made, with what `begin` gave it
  #begin;
  #finish;

  /** `begin()` gives a mark's {colour, ...} or null to refuse it; `finish` gets that with the `mark` for the server. */
  constructor(begin, finish) {
    [this.#begin, this.#finish] = [begin, finish];
    for (const button of byId("tools").children) button.onclick = () => this.choose(button.value);
    Object.assign(byId("width"), { max: WIDTHS.length - 1, oninput: () => this.draw() });
    byId("fill").onclick = () => this.complete();
    byId("retract").onclick = () => this.retract();
    byId("drop").onclick = () => this.cancel();
    this.choose(this.tool);
  }

  get width() {
    return WIDTHS[byId("width").value];
  }

  choose(tool) {
    if (tool === "move") this.interrupt(); // a polygon waits while the picture is moved
    else if (tool !== this.draft?.tool) this.complete();
    this.tool = document.body.dataset.tool = tool;
    for (const button of byId("tools").children) button.setAttribute("aria-pressed", button.value === tool);
    stage.showOutlines(tool === "segments");
    this.draw();
  }

  /** Makes the tool finer or coarser. */
  resize(step) {
    if (this.tool === "segments") stage.chooseLevel(stage.level + step);
    else byId("width").stepUp(step);
    this.draw();
  }

  /** Says whether a mark is under way. A polygon's corner is placed on lifting, so that a pinch adds none. */
  lower(point) {
    const { tool, width } = this;
    if (tool === "move") return false;
    if (!this.draft) {
      const settings = this.#begin();
      const node = byId(`${tool}-mark`).content.firstElementChild.cloneNode(true);
      this.draft = settings && { ...settings, tool, width, node, points: [], segments: new Set(), within: bounds() };
    }
    this.point = point;
    this.move(point);
    return Boolean(this.draft);
  }

  move(point) {
    const { draft, point: from } = this;
    this.point = point;
    // A mark reaches only what has been on screen while it was made.
    if (draft) draft.within = bounds().map((side, at) => (at < 2 ? Math.min : Math.max)(side, draft.within[at]));
    if (point && draft?.tool === "brush") this.#add(point);
    if (point && draft?.tool === "segments") this.#sweep(from ?? point, point);
    this.draw();
  }

  lift() {
    const { draft, point } = this;
    if (draft?.tool !== "polygon") return this.complete();
    const { points } = draft;
    const before = points.length;
    this.#add(point); // even beside the first corner, where the last one of a thin thing is
    const closes = points.length === before || distance(point, points[0]) * scale() < CLOSE;
    if (closes && before > 2) this.complete();
    this.draw();
  }

  complete() {
    const { draft } = this;
    this.cancel();
    if (!draft) return;
    const { tool, points, width, segments, within } = draft;
    const marks = {
      brush: points.length && { tool, points, width, within },
      polygon: points.length > 2 && { tool, points, within },
      segments: segments.size && { tool, segments: [...segments] },
    };
    // A mark may begin beside the picture, but a click there must not make a key frame.
    if (!marks[tool] || (points.length && !touches(points, within))) return;
    byId("sent").append(this.#drawn(draft)); // it stays until the labels hold it
    this.#finish({ ...draft, mark: marks[tool] });
  }

  /** Takes back a polygon's last corner. */
  retract() {
    if (this.draft?.tool === "polygon" && this.draft.points.length > 1) this.draft.points.pop();
    else this.draft = null;
    this.draw();
  }

  /** For a touch that turns out to be a pinch: a stroke goes, and a polygon's corners stay. */
  interrupt() {
    if (this.draft?.tool !== "polygon" || !this.draft.points.length) this.cancel();
  }

  cancel() {
    this.draft = null;
    this.draw();
  }

  /** Brings the pen, the draft and their controls up to date. */
  draw() {
    const { draft, point } = this;
    stage.aim(point && this.#snap(point, draft ?? this));
    const width = this.tool === "brush" ? (draft ?? this).width : 0;
    ["--across", "--down"].forEach((name, axis) => byId("pen").style.setProperty(name, width / stage.size[axis]));
    byId("draft").replaceChildren(draft ? this.#drawn(draft, draft.tool === "polygon" && point) : "");
    byId("width-value").value = byId("width").ariaValueText = `${this.width} px`;
    byId("fill").disabled = !(draft?.points.length > 2);
    byId("retract").disabled = byId("drop").disabled = !draft;
  }

  /** An odd brush sits on a pixel's centre and an even one on a corner, so that it is exactly as wide as it says. */
  #snap(point, { tool, width }) {
    if (tool !== "brush") return point.map((at) => Math.round(at * 100) / 100);
    return point.map((at) => (width % 2 ? Math.floor(at) + 0.5 : Math.round(at)));
  }

  #add(point) {
    const { points } = this.draft;
    const snapped = this.#snap(point, this.draft);
    if (String(snapped) !== String(points.at(-1)) && points.length < MOST_POINTS) points.push(snapped);
  }

  /** A quick drag reports few points, so every pixel between two of them is visited. */
  #sweep(from, to) {
    const { draft } = this;
    const steps = Math.ceil(distance(from, to)) || 1;
    for (let step = 1; step <= steps; step++) {
      const point = from.map((at, axis) => at + (step / steps) * (to[axis] - at));
      const segment = touches([point], draft.within) ? stage.snapshot.segmentAt(point) : null;
      if (segment === null || draft.segments.has(segment)) continue;
      stage.snapshot.groups(stage.level, segment).forEach((shares, other) => shares && draft.segments.add(other));
    }
  }

  /** A mark's element. An open polygon goes on to the `next` corner. */
  #drawn({ tool, node, points, width, segments, colour }, next) {
    if (tool === "segments") stage.snapshot.paint(node, (segment) => (segments.has(segment) ? colour : null));
    else node.setAttribute("viewBox", `0 0 ${stage.size.join(" ")}`);
    node.setAttribute("stroke-width", width);
    // The first point is doubled, so that a dot is a line too.
    for (const line of node.children) line.setAttribute("points", [...points.slice(0, 1), ...points, next || []].join(" "));
    return coloured(node, colour);
  }
}
