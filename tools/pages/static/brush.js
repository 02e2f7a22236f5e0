// Turns a click or a drag on the stage into the set of segments that it crossed.

export class Brush {
  #stage;
  #stroke = null;

  /** `begin()` gives the stroke's {colour, ...} or null to refuse it; `finish` gets that with its `segments`. */
  constructor(stage, begin, finish) {
    this.#stage = stage;
    const { canvas } = stage;
    canvas.addEventListener("pointerdown", (event) => {
      const settings = event.button === 0 && event.isPrimary && begin();
      if (!settings) return;
      canvas.setPointerCapture(event.pointerId);
      this.#stroke = { ...settings, snapshot: stage.snapshot, segments: new Set(), at: stage.locate(event) };
      this.#extend(this.#stroke.at);
    });
    canvas.addEventListener("pointermove", (event) => event.isPrimary && this.#stroke && this.#extend(stage.locate(event)));
    canvas.addEventListener("pointerup", () => {
      const stroke = this.#stroke;
      this.#stroke = null;
      if (stroke?.segments.size) finish(stroke);
    });
    canvas.addEventListener("pointercancel", () => this.cancel());
  }

  get active() {
    return this.#stroke !== null;
  }

  cancel() {
    this.#stroke = this.#stage.stroke = null;
    this.#stage.redraw();
  }

  /** A quick drag reports few points, so every cell between two of them is visited. */
  #extend(to) {
    const { snapshot, segments, colour, at: from } = this.#stroke;
    const steps = Math.ceil(2 * Math.hypot((to.x - from.x) * snapshot.columns, (to.y - from.y) * snapshot.rows)) || 1;
    for (let step = 1; step <= steps; step++) {
      const share = step / steps;
      const segment = snapshot.segmentAt({ x: from.x + share * (to.x - from.x), y: from.y + share * (to.y - from.y) });
      if (segment === null || segments.has(segment)) continue;
      for (const member of snapshot.members(segment, this.#stage.level)) segments.add(member);
    }
    this.#stroke.at = to;
    this.#stage.stroke = snapshot.paint(Array.from(snapshot.ids, (_, segment) => (segments.has(segment) ? colour : null)));
    this.#stage.redraw();
  }
}
