import { Brush } from "./brush.js";
import { followKeys, followPointers } from "./gestures.js";
import { KindPicker, byLabel } from "./kind_picker.js";
import { Refusal, ask, bindKeys, byId, element, setText, showList, showNotice, showState, sleep } from "./page.js";
import { Snapshot, colourCells, unpack } from "./snapshot.js";
import { stage } from "./stage.js";
import { drawLayers, magnify } from "./viewport.js";

const PLAY_MS = 50;
const CHECK_MS = 1000;
const REMARK_MS = 4000;
const FULL_DOUBT = 50; // percent: an even chance, which the doubt view does not dim at all

// Undo belongs to a tab. One that closes or reloads leaves its name for the next to open.
const tab = localStorage.getItem("tab") ?? crypto.randomUUID();
const takeName = () => localStorage.getItem("tab") === tab && localStorage.removeItem("tab");
takeName();
addEventListener("pageshow", takeName);
addEventListener("pagehide", () => localStorage.setItem("tab", tab));

let clip = null; // the server's latest overview
let wanted = Number(/^#(\d{1,9})/.exec(location.hash)?.[1] ?? 0); // the position to show
let shown = null; // {position, run, revision} of the frame on show
let kindAt = null; // gives the label of a pixel of that frame
let tag = ""; // by which the server tells whether that frame has changed
let playing = false;
let edits = Promise.resolve(); // they reach the server one at a time, in order
let unsaved = 0;
let reverting = 0; // those of them that are undo or redo, and so will move to their own frame
let moves = 0; // counts the user's choices of a frame, so that a late answer never overrules a newer one
let stays = 0; // counts the times that a move was called off
let failure = ""; // why an edit was lost; it stays up until the next is made
let remark = { text: "", until: 0 }; // something that is no fault
let wake = () => {};

const picker = new KindPicker(async (kind) => {
  const answer = await post("kinds", { ...kind, run: clip.run });
  showClip(answer.clip);
  wake();
  return answer.name;
});
const paint = () => ({ colour: picker.chosen.colour, kind: picker.chosen.name });
const brush = new Brush(
  () => {
    stay(); // the mark is meant for the frame that can be seen
    return shown && labelsAreSeen() ? { ...shown, ...paint() } : null;
  },
  ({ position, run, kind, mark }) => edit({ action: "paint", position, run, kind, mark }),
);

function post(path, message) {
  const body = JSON.stringify(message);
  // With keepalive, a request that has begun outlives the tab.
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body, keepalive: body.length < 60_000 };
  return ask(`api/${path}?tab=${tab}`, options);
}

function say(text) {
  remark = { text, until: performance.now() + REMARK_MS };
  wake();
}

/** Nothing is saved that the user cannot see. */
function labelsAreSeen() {
  if (byId("overlay").checked) return true;
  byId("overlay").checked = true;
  say("The labels were hidden, so nothing was changed. Here they are again.");
  return false;
}

function play(value) {
  playing = value && !brush.draft;
  byId("play").setAttribute("aria-pressed", playing);
  wake();
}

function go(position) {
  if (!clip || typeof position !== "number") return;
  if (brush.draft) return say("Finish what you are drawing first, or cancel it with Esc.");
  wanted = Math.max(0, Math.min(position, clip.count - 1));
  moves++;
  play(false);
}

function stay() {
  if (shown) wanted = shown.position;
  moves++;
  stays++;
  play(false);
}

function edit(change) {
  if (!shown) return;
  byId("overlay").checked = true; // so that an undo, or a mark begun before they were hidden, is seen
  const message = { ...shown, ...change };
  const reverts = change.action === "undo" || change.action === "redo";
  const movesBefore = moves;
  failure = remark.text = "";
  unsaved++;
  reverting += reverts;
  showProgress();
  edits = edits.then(async () => {
    try {
      const { position } = await post("edit", message);
      if (position === null) say(`Nothing more to ${change.action}.`);
      else if (reverts && moves === movesBefore && !brush.draft) {
        wanted = position;
        play(false);
      }
    } catch (error) {
      failure = `That change was not saved: ${error instanceof Refusal ? error.message : "Skyground did not answer"}`;
    }
    unsaved--;
    reverting -= reverts;
    wake();
  });
}

/** While the page is between two frames, the user may mean either, so neither is changed. */
function editFrame(change) {
  if (playing) stay();
  if (!labelsAreSeen()) return;
  if (shown?.position === wanted && !reverting) return edit(change);
  failure = "Nothing was changed, since the page was moving to another frame. Try again.";
  showProgress();
}

const undo = () => (brush.draft ? brush.retract() : edit({ action: "undo" }));
const redo = () => brush.draft || edit({ action: "redo" });
const keep = () => (brush.draft ? brush.complete() : editFrame({ action: "paint" }));
const remove = () => (brush.draft ? brush.retract() : editFrame({ action: "remove" }));

/** A key that is held down while drawing must not run on, past the end of the drawing, into what is saved. */
let pressedInDraft = false;
const heldKey = (action, repeatsOnSaved) => (event) => {
  if (!event.repeat) pressedInDraft = Boolean(brush.draft);
  if (!event.repeat || brush.draft || (repeatsOnSaved && !pressedInDraft)) action(event);
};

function showProgress(trouble = "", state = "failed") {
  const busy = unsaved > 0 && "saving";
  showState(byId("state"), trouble ? state : busy || (failure ? "failed" : "saved"));
  const waiting = clip && wanted >= clip.ready ? `Labelling frame ${clip.ready + 1} of ${wanted + 1}` : "";
  const problem = trouble || failure;
  showNotice(problem || (performance.now() < remark.until && remark.text) || waiting, problem ? "failed" : "");
}

/** Names what is under the pen. */
function showPointed() {
  const segment = brush.point && stage.snapshot && stage.snapshot.segmentAt(brush.point);
  if (segment === null) return setText(byId("under"), "");
  const [x, y] = brush.point.map(Math.floor);
  setText(byId("under"), `${x}, ${y} · ${kindAt(x, y).title} · model: ${stage.snapshot.guess(segment)}`);
}

/** A label that says only a class is hatched. What the model is sure of has a shade, for the doubt view. */
function showFrame(snapshot, labels, kinds) {
  const [before, size] = [stage.snapshot, String(stage.size)];
  if (before?.picture !== snapshot.picture) before?.picture.close();
  kindAt = (x, y) => kinds[labels[y * snapshot.width + x]];
  const doubt = (segment) => (snapshot.kind(segment) ? 100 - snapshot.confidence[segment] : 0);
  snapshot.paint(byId("shade"), (segment) => [0, 0, 0, 255 * Math.max(0, 1 - doubt(segment) / FULL_DOUBT)]);
  stage.show(snapshot);
  if (String(stage.size) !== size) magnify(0); // frames of one size keep the zoom, so that a detail can be followed
  const layer = (colourOf) => colourCells(element("canvas", {}), labels, snapshot.width, kinds.map(colourOf));
  drawLayers({ picture: snapshot.picture, tint: layer((kind) => kind.colour), hatch: layer((kind) => kind.any && [0, 0, 0]) });
  brush.draw();
}

/** The model's doubt along the timeline, as far as it has labelled, and the frame that it suggests. */
function showDoubt({ doubts, ready, count, next }) {
  const steps = doubts.map((doubt, at) => `V${1 - doubt}H${at + 1}`);
  byId("curve").setAttribute("viewBox", `0 0 ${(doubts.length * count) / ready || 1} 1`);
  byId("curve").lastChild.setAttribute("d", `M0 1${steps.join("")}V1`);
  byId("next").disabled = next === null;
  setText(byId("next").firstChild, next === null ? "No frame to suggest" : `Correct frame ${next + 1} next`);
}

function showClip(overview) {
  showList(byId("marks"), overview.keys.map((key) => [key, key / (overview.count - 1 || 1)]), ([key, at]) =>
    element("button", { title: `Key frame ${key + 1}`, tabIndex: -1, onclick: () => go(key), style: `--at: ${at}` }),
  );
  clip = overview;
  wanted = Math.max(0, Math.min(wanted, clip.count - 1));
  const isKey = clip.keys.includes(shown?.position);
  Object.assign(byId("position"), { max: clip.count - 1, value: wanted });
  byId("keep").disabled = isKey || !shown;
  byId("remove").disabled = !isKey;
  byId("undo").disabled = !clip.canUndo;
  byId("redo").disabled = !clip.canRedo;
  const warnings = [clip.problem, ...clip.warnings].filter(Boolean).join("\n");
  setText(byId("warnings"), warnings);
  byId("warnings").hidden = !warnings;
  picker.show(clip.kinds);
  showDoubt(clip);
  setText(byId("title"), clip.title);
  setText(byId("saved"), `${clip.keys.length || "None"} saved in ${clip.folder}`);
}

async function fetchPicture(position, run) {
  if (shown?.position === position && shown.run === run) return stage.snapshot.picture;
  const response = await fetch(`api/pictures/${position}`, { signal: AbortSignal.timeout(10_000) });
  return createImageBitmap(await response.blob());
}

async function fetchFrame(position) {
  const [staysBefore, savedBefore] = [stays, !unsaved && edits];
  const has = clip ? tag : "all"; // the overview comes first, so that a frame that is refused can be left
  const { clip: overview, frame } = await ask(`api/frames/${position}?tab=${tab}&has=${has}`);
  if (frame) {
    const parts = [Snapshot.decode(frame.snapshot), fetchPicture(position, overview.run), unpack(frame.labels, Uint8Array)];
    const [snapshot, picture, labels] = await Promise.all(parts);
    if (stays !== staysBefore && position !== wanted) return;
    if (position !== shown?.position) byId("sent").replaceChildren();
    showFrame(Object.assign(snapshot, { picture }), labels, byLabel(overview.kinds));
    shown = { position, run: overview.run, revision: frame.revision };
    tag = frame.tag;
    setText(byId("place"), `${frame.name} · ${position + 1} of ${overview.count}`);
    history.replaceState(null, "", `#${position}`);
  }
  if (savedBefore === edits) byId("sent").replaceChildren(); // the labels hold every mark
  showClip(overview);
}

/** Brings the page up to date by one step, and says how long it may then rest. */
async function refresh() {
  if (playing && shown?.position === wanted) wanted < clip.count - 1 ? wanted++ : play(false);
  await fetchFrame(wanted);
  showProgress();
  if (playing) return PLAY_MS;
  return clip?.count && shown?.position !== wanted ? 0 : CHECK_MS;
}

stage.onaim = showPointed;
picker.onchoose = () => {
  if (brush.draft) Object.assign(brush.draft, paint()); // it is filled with the kind that the picker shows
  brush.draw();
};
followPointers(brush);

const step = (frames) => (event) => go(wanted + frames * (event.shiftKey ? 10 : 1));
const clicks = { undo, redo, keep, remove, back: step(-1), forward: step(1), play: () => play(!playing) };
clicks.next = () => go(clip?.next);
for (const [id, action] of Object.entries(clicks)) byId(id).onclick = action;
byId("position").oninput = (event) => go(event.target.valueAsNumber);
addEventListener("focus", () => wake());
addEventListener("visibilitychange", () => wake());
addEventListener("beforeunload", (event) => (unsaved || brush.draft?.points.length > 1) && event.preventDefault());
bindKeys({
  ...picker.keys,
  ...followKeys(brush),
  "[": () => brush.resize(-1),
  "]": () => brush.resize(1),
  ",": () => go(wanted - 1),
  ".": () => go(wanted + 1),
  backspace: () => brush.retract(),
  arrowleft: clicks.back,
  arrowright: clicks.forward,
  home: () => go(0),
  end: () => go(Infinity),
  p: () => go(clip?.keys.findLast((key) => key < wanted)),
  n: () => go(clip?.keys.find((key) => key > wanted)),
  enter: heldKey(keep),
  delete: heldKey(remove),
  escape: () => {
    brush.cancel();
    failure = "";
    wake();
  },
  "ctrl+z": heldKey((event) => (event.shiftKey ? redo() : undo()), true),
  "ctrl+y": redo,
});

for (;;) {
  const woken = new Promise((resolve) => (wake = resolve));
  const start = performance.now();
  let rest = CHECK_MS;
  try {
    rest = await refresh();
  } catch (error) {
    if (!unsaved) byId("sent").replaceChildren();
    if (error instanceof Refusal) showProgress(error.message);
    else showProgress("Skyground is not answering, so changes cannot be saved. Earlier ones are safe.", "disconnected");
  }
  await Promise.race([woken, sleep(rest - (performance.now() - start))]);
}
