// Turns the mouse, fingers and keys into moves of the brush and of the viewport.

import { byId } from "./page.js";
import { stage } from "./stage.js";
import { centre, magnify, scale } from "./viewport.js";

const ZOOM_STEP = Math.SQRT2;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const FAR_STEP = 24; // screen pixels
const DOUBLE_CLICK_MS = 500;
const WHEEL_UNITS = [1, 30, 300]; // pixels to a pixel, a line and a page

/** One pointer paints. Two pinch and pan; so do the other mouse buttons, Shift and the move tool. */
export function followPointers(brush) {
  const room = byId("room");
  const pointers = new Map(); // the last event of each that is down
  let painting = false;
  let held = null; // the point between them
  const grip = () => {
    const [one, other = one] = pointers.values();
    return { x: (one.x + other.x) / 2, y: (one.y + other.y) / 2, spread: Math.hypot(one.x - other.x, one.y - other.y) || 1 };
  };

  // A dialog's button closes it, so the second click of a double click would land on the picture.
  let inDialog = null;
  document.querySelector("dialog").addEventListener("pointerdown", (event) => (inDialog = event));
  room.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    if (event.timeStamp - inDialog?.timeStamp < DOUBLE_CLICK_MS && Math.hypot(event.x - inDialog.x, event.y - inDialog.y) < 5) return;
    room.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    held = stage.locate(grip());
    if (painting) brush.interrupt();
    painting = pointers.size === 1 && event.button === 0 && !event.shiftKey && brush.lower(held);
  });
  room.addEventListener("pointermove", (event) => {
    if (!pointers.size) return brush.move(stage.locate(event));
    if (!pointers.has(event.pointerId)) return;
    const { spread } = grip();
    pointers.set(event.pointerId, event);
    if (painting) brush.move(stage.locate(event));
    else magnify(grip().spread / spread, held, grip());
  });
  for (const type of ["pointerup", "pointercancel"]) {
    room.addEventListener(type, (event) => {
      if (!pointers.delete(event.pointerId)) return;
      if (pointers.size) held = stage.locate(grip());
      if (!painting) return;
      painting = false;
      type === "pointerup" ? brush.lift() : brush.interrupt();
    });
  }
  room.addEventListener("pointerleave", () => pointers.size || brush.move(null));
  room.addEventListener("contextmenu", (event) => event.preventDefault());
  const zoom = (event) => {
    event.preventDefault();
    const rate = event.ctrlKey ? 0.01 : 0.003; // a touchpad's pinch comes as small turns with Control
    const turn = Math.max(-1, Math.min(event.deltaY * WHEEL_UNITS[event.deltaMode] * rate, 1));
    magnify(Math.exp(-turn), stage.locate(event));
  };
  room.addEventListener("wheel", zoom, { passive: false });
}

/** While the picture has the focus, the arrows and Space work the pen. Returns the shortcuts for the whole page. */
export function followKeys(brush) {
  const { node } = stage;
  const place = (point) => {
    brush.move(stage.confine(point));
    byId("pen").scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  node.addEventListener("mousedown", (event) => event.preventDefault()); // a click leaves the arrows to the frames
  node.addEventListener("focus", () => place(brush.point ?? centre()));
  node.addEventListener("keydown", (event) => {
    const point = brush.point ?? centre();
    const pixels = (onScreen) => Math.max(1, Math.round(onScreen / scale()));
    if (event.key in ARROWS && !event.altKey) {
      place(point.map((at, axis) => at + ARROWS[event.key][axis] * pixels(event.shiftKey ? FAR_STEP : 1)));
    } else if (event.key === " ") {
      const down = brush.draft && brush.tool !== "polygon";
      if (!event.repeat && (down || (brush.lower(point) && brush.tool === "polygon"))) brush.lift();
    } else if (event.key === "Escape" && !brush.draft) {
      return node.blur();
    } else return;
    event.preventDefault();
    event.stopPropagation();
  });

  const zoom = (factor) => () => magnify(factor, brush.point ?? centre());
  const pan = (x, y) => () => node.scrollBy((x * node.clientWidth) / 5, (y * node.clientHeight) / 5);
  byId("zoom-in").onclick = zoom(ZOOM_STEP);
  byId("zoom-out").onclick = zoom(1 / ZOOM_STEP);
  byId("zoom-fit").onclick = zoom(0);
  return { w: pan(0, -1), a: pan(-1, 0), s: pan(0, 1), d: pan(1, 0), t: () => node.focus() };
}
