import { enlarge, readOut, showLayers } from "./layers.js";
import { ask, bindKeys, byId, drawBitmap, element, press, setText, showList, showNotice, showState } from "./page.js";
import { Player, isOver } from "./player.js";
import { drawBoxes, showScene } from "./scene.js";
import { stage } from "./stage.js";

const POLL_MS = 250;
const RETRY_MS = 1000;
const SILENT_MS = 750; // without an answer, after which the process counts as hung
const DOWN = ["degraded", "stale", "failed"];
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

let run = null;
let cameras = [];
const player = new Player();

player.onchange = render;
player.onshow = (snapshot) => {
  stage.show(snapshot);
  drawBitmap(byId("picture"), snapshot?.picture);
  showLayers(snapshot);
  showScene(snapshot);
  if (snapshot) byId("overlay").disabled = byId("opacity").disabled = !snapshot.picture; // the labels are then all there is
};
player.run();
stage.onaim = readOut;
new ResizeObserver(() => drawBoxes(stage.snapshot)).observe(stage.frame);

function watch(name) {
  if (player.canWatch(name)) player.watch(cameras.find((camera) => camera.name === name) ?? null);
}

function showCameras() {
  const list = byId("cameras");
  const names = cameras.map(({ name }) => name);
  const row = (name) => [element("span", { className: "name" }, name || "camera"), element("span", { className: "state" })];
  showList(list, names, (name) => element("button", { title: name, onclick: () => watch(name) }, ...row(name)));
  byId("camera-panel").hidden = names.length < 2;
  press(list.children, names.indexOf(player.camera?.name));
  cameras.forEach(({ name, state }, at) => {
    showState(list.children[at].lastChild, state);
    list.children[at].disabled = !player.canWatch(name);
  });

  // The tab's title has room for one camera's trouble, and is all that shows of a hidden tab.
  const says = ({ name, state }) => `${name || "camera"} ${state === "failed" ? "has" : "is"} ${state}`;
  const worst = cameras.find(({ state }) => DOWN.includes(state) || state === "disconnected");
  document.title = `${worst ? `⚠ ${says(worst)} · ` : ""}Skyground live view`;
  const down = cameras.filter(({ name, state }) => name !== player.camera?.name && DOWN.includes(state));
  const alerts = down.map(({ name, state }) => [name, state]);
  showList(byId("alerts"), alerts, ([name]) => element("button", { onclick: () => watch(name) }));
  down.forEach((camera, at) => {
    const button = byId("alerts").children[at];
    setText(button, `${says(camera)}${camera.detail && `: ${camera.detail}`}`);
    button.dataset.state = camera.state;
  });
}

function notice({ name, state, detail, gone }, snapshot) {
  const subject = cameras.length > 1 ? `The camera ${name}` : "The run";
  // What is said of the newest frame is not true of one that the user chose.
  const ofFrame = player.mode === "following" || state !== "degraded" ? detail : "";
  const headline = {
    disconnected: "Skyground is not answering. This page resumes when it does.",
    ended: `${subject} has ended${detail ? `: ${detail}` : "."}`,
    failed: `${subject} failed: ${detail}`,
    stale: detail || "No new frames",
  };
  return [
    headline[state] ?? (ofFrame || (snapshot ? "" : "Waiting for the first frame")),
    player.held || player.mode === "playing" ? snapshot?.warning : "",
    gone && "Skyground has exited. This page resumes when it starts again.",
    player.refusal,
    snapshot?.noPicture && `No picture: ${snapshot.noPicture}`,
    snapshot?.tag === "" && "Looking for this frame's picture…",
  ].filter(Boolean).join("\n");
}

function showTransport({ span }, snapshot) {
  const clock = (ns) => `${Math.floor(ns / 60e9)}:${(Math.floor((ns % 60e9) / 1e8) / 10).toFixed(1).padStart(4, "0")}`;
  const cut = !snapshot || player.offline;
  for (const id of ["back", "forward", "seek", "time", "newest"]) Object.assign(byId(id), { hidden: !span, disabled: cut });
  byId("freeze").disabled = span ? cut : !snapshot || (player.mode === "following" && player.held);
  setText(byId("freeze"), span ? (player.held ? "Play" : "Pause") : player.mode === "held" ? "Resume" : "Freeze");
  if (!span || !snapshot) return;
  byId("newest").disabled ||= player.mode === "following";
  Object.assign(byId("seek"), { min: span[0], max: Math.max(span[1], snapshot.place), ariaValueText: clock(snapshot.place) });
  if (!player.seeking) byId("seek").value = snapshot.place;
  setText(byId("time"), `${clock(snapshot.place)} / ${clock(Math.max(span[1], snapshot.place))}`);
}

function render() {
  const { snapshot, mode } = player;
  const camera = player.camera ?? { state: "starting", detail: "" };
  const { state, rate, age, drops, span } = camera;
  // An old picture must never pass for a live one: it has no live figures, and is grey unless the user chose it.
  const live = mode === "following" && rate !== undefined && !isOver(camera) && state !== "disconnected";
  setText(byId("index"), String(snapshot?.index ?? "–"));
  setText(byId("rate"), live ? `${rate.toFixed(1)} fps` : "–");
  setText(byId("age"), !live ? "–" : age < 1 ? `${Math.round(1000 * age)} ms` : `${age.toFixed(1)} s`);
  setText(byId("drops"), String(mode === "following" ? (drops ?? "–") : "–"));
  showState(byId("state"), { following: state, held: span ? "paused" : "frozen", playing: "replay" }[mode]);
  stage.node.classList.toggle("old", mode === "following" && ["stale", "disconnected"].includes(state));
  byId("readout").ariaLive = player.held ? "polite" : "off";
  showNotice(notice(camera, snapshot), snapshot?.warning && state === "ok" ? "degraded" : state);
  showTransport(camera, snapshot);
  showCameras();
}

function hear(answer) {
  cameras = answer.cameras;
  const same = cameras.find(({ name }) => name === player.camera?.name);
  if (same && run === answer.run) player.camera = same;
  else player.watch(same ?? cameras[0] ?? null);
  run = answer.run;
  render();
}

/** A run that said how it ended has not failed to answer. */
function hearNothing(refused) {
  const silent = (camera) => (isOver(camera) ? { ...camera, gone: camera.gone || refused } : { ...camera, state: "disconnected" });
  cameras = cameras.map(silent);
  player.camera = silent(player.camera ?? {});
  if (!player.snapshot && player.offline) player.watch(player.camera); // a switch that came just too late
  render();
}

const pointOrMiddle = () => stage.point ?? stage.size.map((side) => side / 2);

function arrow(key, { shiftKey }) {
  const [x, y] = ARROWS[key];
  if (document.activeElement !== stage.node) return x ? player.step(x) : scrollBy(0, 40 * y);
  const steps = [x, y].map((by, axis) => by * (shiftKey ? 0.005 : 0.04) * stage.size[axis]);
  stage.aim(stage.confine(pointOrMiddle().map((at, axis) => at + steps[axis])));
}

byId("freeze").onclick = () => player.toggle();
byId("back").onclick = () => player.step(-1);
byId("forward").onclick = () => player.step(1);
byId("newest").onclick = () => player.follow();
byId("seek").oninput = () => player.seek(byId("seek").valueAsNumber);
byId("seek").onkeydown = (event) => {
  // The slider's own step is a hundredth of the drive, which may be less than a frame.
  const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  player.step(step);
};
stage.node.onfocus = () => stage.aim(pointOrMiddle());
stage.node.onpointermove = stage.node.onpointerdown = (event) => stage.aim(stage.locate(event));
stage.node.onpointerleave = (event) => event.pointerType === "mouse" && stage.aim(null); // a finger hides what it points at
bindKeys({
  ...Object.fromEntries(Object.keys(ARROWS).map((key) => [key, (event) => arrow(key, event)])),
  "[": () => stage.chooseLevel(stage.level - 1),
  "]": () => stage.chooseLevel(stage.level + 1),
  p: () => stage.node.focus(),
  escape: () => (document.activeElement === stage.node ? stage.node.blur() : enlarge(null)),
});

// A run of a recorded source keeps its page while a tab is open.
let wake = () => {};
const telling = (sign) => new URLSearchParams({ tab: player.tab, is: sign });
const tell = (sign) => navigator.sendBeacon(`api/tab?${telling(sign)}`);
addEventListener("pagehide", () => tell("gone"));
addEventListener("pageshow", ({ persisted }) => persisted && (player.tab = crypto.randomUUID()));
document.addEventListener("visibilitychange", () => (document.hidden ? tell("hidden") : wake()));
if (document.hidden) tell("hidden"); // opened in the background

for (;;) {
  let pause = document.hidden ? RETRY_MS : POLL_MS;
  const alarm = setTimeout(hearNothing, SILENT_MS, false);
  const answer = await ask(`api/live?${telling(document.visibilityState)}`).catch((error) => error);
  clearTimeout(alarm);
  if (answer instanceof Error) hearNothing(answer.name !== "TimeoutError");
  else hear(answer);
  if (answer instanceof Error || (cameras.length && cameras.every(isOver))) pause = RETRY_MS;
  await new Promise((resolve) => setTimeout((wake = resolve), pause));
}
