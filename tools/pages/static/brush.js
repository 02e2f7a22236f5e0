// The tools that make marks: the brush, the polygon and whole segments. marks.py says which pixels a mark covers.

import { byId, setText } from "./page.js";

const WIDTHS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256]; // in the frame's pixels
const MOST_POINTS = 20_000;
const CLOSE = 8; // screen pixels from the first corner within which a click ends the polygon
const KEY_HINTS = {
  brush: "Arrows move the pen (Shift: far). Space lowers and lifts it. Esc leaves.",
  polygon: "Arrows move the pen (Shift: far). Space adds a corner, Enter fills.",
  move: "W, A, S and D move the picture.",
};
const HINTS = {
  brush: "Drag to paint. Scroll or pinch to zoom.",
  polygon: "Click each corner, then the first or last again.",
  segments: "Click or drag to paint whole segments.",
  move: "Drag to move the picture.",
};

const distance = ([x0, y0], [x1, y1]) => Math.hypot(x1 - x0, y1 - y0);

/** Whether the box round `points` meets one of left, top, right and bottom. */
const touches = (points, box) => [0, 1].every((axis) => points.some((at) => at[axis] >= box[axis]) && points.some((at) => at[axis] <= box[axis + 2]));

function trace(points) {
  const path = new Path2D();
  for (const point of [points[0], ...points]) path.lineTo(...point);
  return path;
}

export class Brush {
  tool = "brush";
  point = null; // where the pen is, or null when it is away
  draft = null; // the mark being made, with what `begin` gave it
  sent = []; // finished ones, drawn until the labels hold them
  #view;
  #begin;
  #finish;

  /** `begin()` gives a mark's {colour, ...} or null to refuse it; `finish` gets that with the `mark` for the server. */
  constructor(view, begin, finish) {
    [this.#view, this.#begin, this.#finish] = [view, begin, finish];
    for (const button of byId("tools").children) button.onclick = () => this.choose(button.value);
    Object.assign(byId("width"), { max: WIDTHS.length - 1, oninput: () => view.redraw() });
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
    this.tool = this.#view.room.dataset.tool = tool;
    for (const button of byId("tools").children) button.setAttribute("aria-pressed", button.value === tool);
    for (const options of byId("options").children) options.hidden = options.dataset.tool !== tool;
    this.#view.toggle("outlines", tool === "segments");
  }

  /** Makes the tool finer or coarser. */
  resize(step) {
    const view = this.#view;
    if (this.tool === "segments") view.levels.choose(view.levels.chosen + step);
    else byId("width").stepUp(step);
    view.redraw();
  }

  /** Says whether a mark is under way. A polygon's corner is placed on lifting, so that a pinch adds none. */
  lower(point) {
    const { tool, width } = this;
    if (tool === "move") return false;
    if (!this.draft) {
      const settings = this.#begin();
      this.draft = settings && { ...settings, tool, width, points: [], segments: new Set(), within: this.#view.viewport.bounds };
    }
    this.point = point;
    this.move(point);
    return Boolean(this.draft);
  }

  move(point) {
    const { draft, point: from } = this;
    this.point = point;
    // A mark reaches only what has been on screen while it was made.
    if (draft) draft.within = this.#view.viewport.bounds.map((side, at) => (at < 2 ? Math.min : Math.max)(side, draft.within[at]));
    if (point && draft?.tool === "brush") this.#add(point);
    if (point && draft?.tool === "segments") this.#sweep(from ?? point, point);
    this.#view.redraw();
  }

  lift() {
    const { draft, point } = this;
    if (draft?.tool !== "polygon") return this.complete();
    const { points } = draft;
    const before = points.length;
    this.#add(point); // even beside the first corner, where the last one of a thin thing is
    const closes = points.length === before || distance(point, points[0]) * this.#view.viewport.scale < CLOSE;
    if (closes && before > 2) this.complete();
    this.#view.redraw();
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
    this.sent.push(draft);
    this.#finish({ ...draft, mark: marks[tool] });
  }

  /** Takes back a polygon's last corner. */
  retract() {
    if (this.draft?.tool === "polygon" && this.draft.points.length > 1) this.draft.points.pop();
    else this.draft = null;
    this.#view.redraw();
  }

  /** For a touch that turns out to be a pinch: a stroke goes, and a polygon's corners stay. */
  interrupt() {
    if (this.draft?.tool !== "polygon" || !this.draft.points.length) this.cancel();
  }

  cancel() {
    this.draft = null;
    this.#view.redraw();
  }

  draw(pen, position) {
    const view = this.#view;
    Object.assign(pen, { lineCap: "round", lineJoin: "round" });
    for (const mark of [...this.sent, this.draft]) if (mark?.position === position) this.#drawMark(pen, mark);
    if (!this.point || this.tool === "move") return;
    const segment = view.segmentAt(this.point);
    if (this.tool === "segments" && segment !== null) view.levels.draw(pen, view.viewport.scale, segment);
    const [x, y] = this.#snap(this.point, this.draft ?? this);
    const ring = new Path2D();
    const radius = this.tool === "brush" ? (this.draft ?? this).width / 2 : 0;
    const dot = 1 / view.viewport.scale;
    ring.arc(x, y, radius, 0, 2 * Math.PI);
    for (const [dx, dy] of view.canvas.matches(":focus") ? [[1, 0], [-1, 0], [0, 1], [0, -1]] : []) {
      ring.moveTo(x + dx * (radius + 3 * dot), y + dy * (radius + 3 * dot));
      ring.lineTo(x + dx * (radius + 14 * dot), y + dy * (radius + 14 * dot));
    }
    this.#line(pen, ring);
  }

  showControls() {
    const { canvas } = this.#view;
    byId("width-value").value = byId("width").ariaValueText = `${this.width} px`;
    byId("fill").disabled = !(this.draft?.points.length > 2);
    byId("retract").disabled = byId("drop").disabled = !this.draft;
    setText(byId("hint"), canvas.matches(":focus") ? (KEY_HINTS[this.tool] ?? KEY_HINTS.brush) : HINTS[this.tool]);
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
    const { frame, levels } = this.#view;
    const before = draft.segments.size;
    const steps = Math.ceil(distance(from, to)) || 1;
    for (let step = 1; step <= steps; step++) {
      const point = from.map((at, axis) => at + (step / steps) * (to[axis] - at));
      const segment = touches([point], draft.within) ? this.#view.segmentAt(point) : null;
      if (segment === null || draft.segments.has(segment)) continue;
      for (const member of frame.snapshot.members(segment, levels.chosen)) draft.segments.add(member);
    }
    if (draft.segments.size === before) return;
    draft.cells = frame.snapshot.paint(Array.from(frame.snapshot.ids, (_, at) => (draft.segments.has(at) ? draft.colour : null)));
  }

  #drawMark(pen, mark) {
    const { tool, points, width, colour, cells } = mark;
    Object.assign(pen, { globalAlpha: 0.8, strokeStyle: `rgb(${colour})`, fillStyle: `rgb(${colour})`, lineWidth: width });
    if (cells) pen.drawImage(cells, 0, 0, ...this.#view.viewport.size);
    if (!points.length) return;
    if (tool === "brush") return pen.stroke(trace([...points, points.at(-1).map((at) => at + 0.01)])); // a dot has no length
    const open = mark === this.draft;
    const path = trace(open && this.point ? [...points, this.point] : points);
    pen.globalAlpha = open ? 0.35 : 0.8;
    pen.fill(path);
    if (!open) return;
    const dot = 1 / this.#view.viewport.scale;
    points.forEach(([x, y], at) => {
      const radius = (at ? 2 : CLOSE - 2) * dot;
      path.moveTo(x + radius, y);
      path.arc(x, y, radius, 0, 2 * Math.PI);
    });
    this.#line(pen, path);
  }

  /** White on black, to show on any picture. */
  #line(pen, path) {
    for (const [strokeStyle, width] of [["black", 3], ["white", 1.25]]) {
      Object.assign(pen, { globalAlpha: 1, strokeStyle, lineWidth: width / this.#view.viewport.scale });
      pen.stroke(path);
    }
  }
}
