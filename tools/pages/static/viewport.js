// Which part of the frame is on screen. Points are [x, y] in the frame's own pixels.

const LARGEST_PIXEL = 32; // on screen

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

export class Viewport {
  size = [16, 9]; // of the frame
  pixelAspect = 1; // a pixel's width over its height
  zoom = 1; // 1 shows the whole frame
  #centre = [8, 4.5];
  #room;
  #onchange;

  constructor(room, onchange) {
    this.#room = room;
    this.#onchange = onchange;
    new ResizeObserver(() => this.pan([0, 0])).observe(room);
  }

  /** Screen pixels to the height of one of the frame's. */
  get scale() {
    const [width, height] = this.size;
    return this.zoom * Math.min(this.#room.clientWidth / width / this.pixelAspect, this.#room.clientHeight / height) || 1;
  }

  /** The same, across and down. */
  get scales() {
    return [this.scale * this.pixelAspect, this.scale];
  }

  /** The width and height of the part on screen. */
  get span() {
    const room = [this.#room.clientWidth, this.#room.clientHeight];
    return this.size.map((side, axis) => Math.min(side, room[axis] / this.scales[axis]));
  }

  /** Its left, top, right and bottom, in whole pixels. */
  get bounds() {
    return [...this.corner.map((at) => Math.max(0, Math.floor(at))), ...this.corner.map((at, axis) => Math.ceil(at + this.span[axis]))];
  }

  get centre() {
    return this.#centre;
  }

  get corner() {
    return this.span.map((side, axis) => this.#centre[axis] - side / 2);
  }

  /** Frames of one size keep the zoom, so that a detail can be followed through them. */
  fit(size, pixelAspect) {
    this.pixelAspect = pixelAspect;
    if (String(size) === String(this.size)) return;
    Object.assign(this, { size, zoom: 1 });
    this.pan([0, 0]);
  }

  locate({ clientX, clientY }) {
    const { left, top, width, height } = this.#room.getBoundingClientRect();
    const offset = [clientX - left - width / 2, clientY - top - height / 2];
    return this.#centre.map((at, axis) => at + offset[axis] / this.scales[axis]);
  }

  pan(step) {
    this.#centre = this.span.map((side, axis) => clamp(this.#centre[axis] + step[axis], side / 2, this.size[axis] - side / 2));
    this.#onchange();
  }

  /** `point` stays where it is on screen. */
  magnify(factor, point = this.#centre) {
    const before = this.zoom;
    this.zoom = clamp(before * factor, 1, (before * LARGEST_PIXEL) / this.scale);
    this.pan(point.map((at, axis) => (at - this.#centre[axis]) * (1 - before / this.zoom)));
  }

  /** Pans just enough to have `point` well on screen. */
  reveal(point) {
    const offset = point.map((at, axis) => at - this.#centre[axis]);
    this.pan(this.span.map((side, axis) => offset[axis] - clamp(offset[axis], -0.4 * side, 0.4 * side)));
  }

  /** The nearest point within the frame. */
  confine(point) {
    return point.map((at, axis) => clamp(at, 0.5, this.size[axis] - 0.5));
  }
}
