import { ask, bindKeys, byId, classes, coloured, element, press, setText } from "./page.js";
import { showNotice, showState, sleep, swatch } from "./page.js";
import { Snapshot } from "./snapshot.js";
import { Stage } from "./stage.js";

const POLL_MS = 66;
const IDLE_MS = 250; // between polls, once no frame has come for a second
const RETRY_MS = 1000;
const BLACK = [0, 0, 0];
const NOT_LIVE = ["stale", "failed", "disconnected"];

// The three main classes, then the kinds of vertical. Each map is the sum of its classes' posteriors.
const maps = classes.map((kind, label) => ({ ...kind, labels: [label] }));
maps.splice(2, 0, { name: "vertical", colour: [232, 237, 244], labels: [2, 3, 4] });

const stage = new Stage();
let names = []; // of the cameras
let camera = null;
let enlarged = null; // the index of the map shown in place of the labels
let frozen = false;
let shownAt = 0; // when the stage last changed

for (const [at, map] of maps.entries()) {
  map.canvas = element("canvas", {});
  const onclick = () => enlarge(enlarged === at ? null : at);
  const title = `The posterior of ${map.name}; click to enlarge`;
  byId("maps").append(element("button", { onclick, title }, map.canvas, swatch(map.colour), map.name));
}
const readouts = classes.map(({ name, colour }) => {
  const bar = coloured(element("span", { className: "bar" }), colour);
  const figure = element("output", { id: `posterior-${name}`, ariaLive: "off" }, "–");
  byId("posteriors").append(element("div", { className: "field" }, element("span", {}, name), bar, figure));
  return { bar, figure };
});

function show(snapshot) {
  shownAt = performance.now();
  if (!snapshot) {
    for (const { canvas } of maps) canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
    return stage.show(null, null);
  }
  const posteriors = Array.from(snapshot.ids, (_, segment) => snapshot.posteriors(segment));
  for (const { labels, colour, canvas } of maps) {
    const shares = posteriors.map((row) => (row ? labels.reduce((sum, label) => sum + row[label], 0) : 0));
    snapshot.paint(shares.map((share) => colour.map((part) => Math.round(part * share))), canvas);
  }
  const labelColour = (row) => (row ? classes[row.indexOf(Math.max(...row))].colour : BLACK);
  stage.show(snapshot, enlarged === null ? snapshot.paint(posteriors.map(labelColour)) : maps[enlarged].canvas);
}

function enlarge(map) {
  enlarged = map;
  press(byId("maps").children, map);
  show(stage.snapshot);
}

function freeze(value) {
  frozen = value;
  byId("freeze").setAttribute("aria-pressed", frozen);
}

function watch(name) {
  camera = name;
  freeze(false);
  show(null);
  press(byId("cameras").children, names.indexOf(name));
}

stage.ondraw = () => {
  const { snapshot, pointer, pointedSegment: segment } = stage;
  const posteriors = segment === null ? null : snapshot.posteriors(segment);
  readouts.forEach(({ bar, figure }, label) => {
    bar.style.setProperty("--share", `${100 * (posteriors?.[label] ?? 0)}%`);
    figure.value = posteriors ? `${Math.round(100 * posteriors[label])}%` : "–";
  });
  if (segment === null) return setText(byId("pointed"), "Point at the picture");
  const pixel = `${Math.floor(pointer.x * snapshot.width)}, ${Math.floor(pointer.y * snapshot.height)}`;
  setText(byId("pointed"), `Pixel ${pixel} · segment ${snapshot.ids[segment]}${posteriors ? "" : " · unknown"}`);
};

function listCameras(cameras) {
  const list = byId("cameras");
  if (JSON.stringify(names) !== JSON.stringify(cameras.map(({ name }) => name))) {
    names = cameras.map(({ name }) => name);
    const row = (name) => [element("span", { className: "name" }, name || "camera"), element("span", { className: "state" })];
    list.replaceChildren(...names.map((name) => element("button", { title: name, onclick: () => watch(name) }, ...row(name))));
    if (!names.includes(camera)) watch(names[0] ?? null);
    press(list.children, names.indexOf(camera));
  }
  cameras.forEach(({ state }, at) => showState(list.children[at].lastChild, state));
}

function showFigures({ state = "starting", detail = "", index, rate, age, drops }) {
  const texts = index === undefined ? {} : {
    index: String(frozen && stage.snapshot ? stage.snapshot.index : index),
    rate: `${rate.toFixed(1)} fps`,
    age: age < 1 ? `${Math.round(1000 * age)} ms` : `${age.toFixed(1)} s`,
    drops: String(drops),
  };
  for (const id of ["index", "rate", "age", "drops"]) setText(byId(id), texts[id] ?? "–");
  showState(byId("state"), state);
  // An old picture must never pass for a live one.
  stage.canvas.classList.toggle("old", NOT_LIVE.includes(state));
  const waiting = stage.snapshot ? "" : "Waiting for the first frame";
  showNotice(detail || (NOT_LIVE.includes(state) ? "No new frames" : waiting), state);
}

async function poll() {
  const asked = camera;
  const wanted = asked !== null && !document.hidden && !(frozen && stage.snapshot);
  const query = new URLSearchParams(wanted ? { camera: asked, has: stage.snapshot?.tag ?? "" } : {});
  const answer = await ask(`api/live?${query}`);
  const snapshot = answer.snapshot && (await Snapshot.decode(answer.snapshot));
  listCameras(answer.cameras);
  if (snapshot && asked === camera && !(frozen && stage.snapshot)) show(snapshot);
  showFigures(answer.cameras.find(({ name }) => name === camera) ?? {});
}

byId("freeze").onclick = () => freeze(!frozen);
bindKeys({ ...stage.keys, " ": () => freeze(!frozen), escape: () => enlarge(null) });

for (;;) {
  const start = performance.now();
  try {
    await poll();
  } catch {
    listCameras(names.map((name) => ({ name, state: "disconnected" })));
    showFigures({ state: "disconnected", detail: "Skyground is not answering. This page resumes when it does." });
    await sleep(RETRY_MS);
  }
  // On a busy machine a poll can outlast its period. Resting as long again leaves the labeler its core.
  const taken = performance.now() - start;
  const period = document.hidden ? RETRY_MS : start - shownAt > RETRY_MS ? IDLE_MS : POLL_MS;
  await sleep(Math.max(period - taken, Math.min(taken, RETRY_MS)));
}
