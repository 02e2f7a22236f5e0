import { Brush } from "./brush.js";
import { Refusal, ask, bindKeys, byId, classes, element, press, setText } from "./page.js";
import { showNotice, showState, sleep, swatch } from "./page.js";
import { Snapshot, UNKNOWN, colourCells, unpack } from "./snapshot.js";
import { Stage } from "./stage.js";

const PLAY_MS = 50;
const CHECK_MS = 1000;
const VERTICAL = 5; // of unknown kind; found only in masks made elsewhere

const choices = [
  ...classes.map((kind, label) => ({ ...kind, label })),
  { name: "mix", colour: [255, 255, 255], label: UNKNOWN },
];
const colours = Array.from({ length: 256 }, (_, id) => choices.find(({ label }) => label === id)?.colour);
colours[VERTICAL] = [128, 128, 128];

// Undo belongs to a tab. One that closes or reloads leaves its name for the next to open.
const tab = localStorage.getItem("tab") ?? crypto.randomUUID();
const takeName = () => localStorage.getItem("tab") === tab && localStorage.removeItem("tab");
takeName();
addEventListener("pageshow", takeName);
addEventListener("pagehide", () => localStorage.setItem("tab", tab));

const stage = new Stage();
let choice = choices[0];
let clip = null; // the server's latest overview
let wanted = Math.max(0, Number.parseInt(location.hash.slice(1)) || 0); // the position to show
let shown = null; // {position, run, revision} of the frame on the stage
let outdated = true; // whether that frame must be fetched again
let playing = false;
let edits = Promise.resolve(); // they reach the server one at a time, in order
let unsaved = 0;
let reverting = 0; // those of them that are undo or redo, and so will move to their own frame
let moves = 0; // counts the user's choices of a frame, so that a late answer never overrules a newer one
let stays = 0; // counts the times that a move was called off
let failure = ""; // why an edit was lost; it stays up until the next is made
let wake = () => {};

const brush = new Brush(
  stage,
  () => {
    stay(); // the stroke is meant for the frame that can be seen
    return shown && { ...shown, ...choice };
  },
  ({ position, run, label, segments }) => edit({ action: "paint", position, run, label, segments: [...segments] }),
);

function choose(index) {
  choice = choices[index];
  press(byId("classes").children, index);
}

function play(value) {
  playing = value;
  byId("play").setAttribute("aria-pressed", playing);
  wake();
}

function go(position) {
  if (!clip || position === undefined || brush.active) return;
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
  const body = JSON.stringify({ ...shown, ...change });
  const headers = { "Content-Type": "application/json" };
  const keepalive = body.length < 60_000;
  const reverts = change.action === "undo" || change.action === "redo";
  const movesBefore = moves;
  failure = "";
  unsaved++;
  reverting += reverts;
  showProgress();
  edits = edits.then(async () => {
    try {
      // With keepalive, a request that has begun outlives the tab.
      const { position } = await ask(`api/edit?tab=${tab}`, { method: "POST", headers, body, keepalive });
      if (reverts && moves === movesBefore) {
        wanted = position;
        play(false);
      }
    } catch (error) {
      failure = `That change was not saved: ${error instanceof Refusal ? error.message : "Skyground did not answer"}`;
    }
    unsaved--;
    reverting -= reverts;
    outdated = true;
    wake();
  });
}

/** While the page is between two frames, the user may mean either, so neither is changed. */
function editFrame(change) {
  if (playing) stay();
  if (shown?.position === wanted && !reverting) return edit(change);
  failure = "Nothing was changed, since the page was moving to another frame. Try again.";
  showProgress();
}

const undo = () => (clip?.canUndo || unsaved) && edit({ action: "undo" });
const redo = () => (clip?.canRedo || unsaved) && edit({ action: "redo" });
const keep = () => editFrame({ action: "paint", segments: [] });
const remove = () => editFrame({ action: "remove" });

function showProgress(trouble = "", state = "failed") {
  const busy = unsaved > 0 && "saving";
  showState(byId("state"), trouble ? state : busy || (failure ? "failed" : "saved"));
  const waiting = clip && wanted >= clip.ready ? `Labelling frame ${clip.ready + 1} of ${wanted + 1}` : "";
  const problem = trouble || failure || (wanted >= clip?.count - 1 && clip.problem);
  showNotice(problem || waiting, problem ? "failed" : "");
}

function showClip(overview) {
  if (String(overview.keys) !== String(clip?.keys) || overview.count !== clip.count) {
    const mark = (key) => element("button", { title: `Key frame ${key + 1}`, onclick: () => go(key) });
    byId("marks").replaceChildren(...overview.keys.map(mark));
    const place = (key, at) => byId("marks").children[at].style.setProperty("--at", key / (overview.count - 1 || 1));
    overview.keys.forEach(place);
    outdated ||= shown !== null; // labels follow from the keys
  }
  clip = overview;
  outdated ||= clip.run !== shown?.run || clip.revision !== shown.revision;
  wanted = Math.max(0, Math.min(wanted, clip.count - 1));
  const isKey = clip.keys.includes(shown?.position);
  Object.assign(byId("position"), { max: clip.count - 1, value: wanted });
  Object.assign(byId("keep"), { hidden: isKey, disabled: !shown });
  byId("remove").hidden = !isKey;
  byId("undo").disabled = !clip.canUndo;
  byId("redo").disabled = !clip.canRedo;
  setText(byId("title"), clip.title);
  setText(byId("saved"), `${clip.keys.length || "None"} saved in ${clip.folder}`);
}

async function fetchFrame(position) {
  outdated = false;
  const staysBefore = stays;
  const { clip: overview, frame } = await ask(`api/frames/${position}?tab=${tab}`);
  if (frame) {
    const [snapshot, labels] = await Promise.all([Snapshot.decode(frame.snapshot), unpack(frame.labels, Uint8Array)]);
    if (stays !== staysBefore && position !== wanted) {
      outdated = true;
      return;
    }
    if (!brush.active && !unsaved && !outdated) stage.stroke = null;
    stage.show(snapshot, colourCells(labels, frame.labelColumns, colours));
    shown = { position, run: overview.run, revision: overview.revision };
    setText(byId("place"), `${frame.name} · ${position + 1} of ${overview.count}`);
    history.replaceState(null, "", `#${position}`);
  }
  showClip(overview);
}

/** Brings the page up to date by one step, and says how long it may then rest. */
async function refresh() {
  if (playing && shown?.position === wanted) wanted < clip.count - 1 ? wanted++ : play(false);
  if (clip && (outdated || shown?.position !== wanted)) await fetchFrame(wanted);
  else showClip(await ask(`api/clip?tab=${tab}`));
  showProgress();
  if (playing) return PLAY_MS;
  return clip.count && (outdated || shown?.position !== wanted) ? 0 : CHECK_MS;
}

for (const [index, { name, colour }] of choices.entries()) {
  const parts = [swatch(colour), element("span", { className: "name" }, name), element("kbd", {}, index + 1)];
  byId("classes").append(element("button", { onclick: () => choose(index) }, ...parts));
}
choose(0);

const step = (frames) => (event) => go(wanted + frames * (event.shiftKey ? 10 : 1));
const clicks = { undo, redo, keep, remove, back: step(-1), forward: step(1), play: () => play(!playing) };
for (const [id, action] of Object.entries(clicks)) byId(id).onclick = action;
byId("position").oninput = (event) => go(event.target.valueAsNumber);
addEventListener("focus", () => wake());
addEventListener("visibilitychange", () => wake());
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
bindKeys({
  ...stage.keys,
  ...Object.fromEntries(choices.map((_, index) => [index + 1, () => choose(index)])),
  m: () => choose(choices.length - 1),
  arrowleft: clicks.back,
  arrowright: clicks.forward,
  home: () => go(0),
  end: () => go(Infinity),
  p: () => go(clip?.keys.findLast((key) => key < wanted)),
  n: () => go(clip?.keys.find((key) => key > wanted)),
  " ": clicks.play,
  enter: keep,
  delete: remove,
  escape: () => {
    brush.cancel();
    failure = "";
    wake();
  },
  "ctrl+z": (event) => (event.shiftKey ? redo() : undo()),
  "ctrl+y": redo,
});

for (;;) {
  const woken = new Promise((resolve) => (wake = resolve));
  const start = performance.now();
  let rest = CHECK_MS;
  try {
    rest = await refresh();
  } catch (error) {
    outdated = true;
    if (!brush.active) brush.cancel();
    if (error instanceof Refusal) showProgress(error.message);
    else showProgress("Skyground is not answering, so changes cannot be saved. Earlier ones are safe.", "disconnected");
  }
  await Promise.race([woken, sleep(rest - (performance.now() - start))]);
}
