// Which frame this tab shows. It only ever reads: the run, its outputs and other tabs go on as they were.

import { ask, Refusal, sleep } from "./page.js";
import { Snapshot } from "./snapshot.js";

const FRAME_MS = 66;
const IDLE_MS = 250;
const RETRY_MS = 1000;

export const isOver = (camera) => ["ended", "failed"].includes(camera?.state);

/** Places are nanoseconds into the drive. `mode` is "following" the run, "held", or "playing" from an earlier place. */
export class Player {
  camera = null; // its figures, as the server last gave them
  snapshot = null;
  mode = "following";
  tab = crypto.randomUUID(); // by which the server knows it
  refusal = ""; // why the last place that was asked for cannot be shown
  onshow = () => {};
  onchange = () => {};
  #last = new Map(); // each camera's latest snapshot, which is all there is once the process has gone
  #goal = null; // {place} to seek to
  #steps = 0; // to take from there
  #origin = 0; // while playing, the time at which place 0 was due
  #turn = 0; // counts the user's moves, so that an answer to an earlier one is dropped
  #shownAt = -Infinity;
  #wake = () => {};

  /** Whether the picture stands still. */
  get held() {
    return this.mode === "held" || (this.mode === "following" && isOver(this.camera));
  }

  get seeking() {
    return this.#goal !== null;
  }

  /** Whether nothing can be fetched. */
  get offline() {
    return Boolean(this.camera?.gone) || this.camera?.state === "disconnected";
  }

  canWatch(name) {
    return !this.offline || this.#last.has(name);
  }

  watch(camera) {
    this.camera = camera;
    this.#show((this.offline && this.#last.get(camera.name)) || null);
    this.follow();
  }

  follow() {
    this.#move("following");
  }

  toggle() {
    const span = this.camera?.span;
    if (!this.snapshot) return;
    if (!this.held) return this.#move("held");
    if (!span) return this.follow();
    const place = this.#goal?.place ?? this.snapshot.place;
    const over = place >= span[1] && isOver(this.camera);
    this.#origin = performance.now() - (over ? span[0] : place) / 1e6;
    this.#move("playing");
  }

  seek(place) {
    this.#move("held", { place: Math.round(place) });
  }

  step(step) {
    if (!this.snapshot || !this.camera.span) return;
    if (this.mode !== "held") this.#move("held");
    this.#steps = Math.max(-5, Math.min(this.#steps + step, 5)); // a key that is held down must not run on
    this.#wake();
  }

  #move(mode, goal = null) {
    [this.mode, this.#goal, this.#steps, this.refusal] = [mode, goal, 0, ""];
    this.#turn++;
    this.#wake();
    this.onchange();
  }

  #show(snapshot) {
    const before = snapshot && this.#last.get(this.camera.name);
    if (before !== snapshot) for (const picture of [before?.picture, before?.map]) picture?.close();
    if (snapshot) this.#last.set(this.camera.name, snapshot);
    this.snapshot = snapshot;
    this.#shownAt = performance.now();
    this.onshow(snapshot);
  }

  /** What to ask for, or null if there is nothing new to be had. */
  #query() {
    const { camera, snapshot, mode } = this;
    if (document.hidden || !camera?.tag || this.offline) return null;
    if (mode === "following") {
      const flowing = !this.held && performance.now() - this.#shownAt < IDLE_MS;
      return flowing || camera.tag !== snapshot?.tag ? { has: snapshot?.tag || "none" } : null;
    }
    if (mode === "playing") return { place: Math.round((performance.now() - this.#origin) * 1e6), has: snapshot.tag || "none" };
    if (this.#goal) return this.#goal;
    if (this.#steps) return { place: snapshot.place, step: Math.sign(this.#steps) };
    return snapshot?.tag === "" ? { place: snapshot.place } : null; // its picture was not found yet
  }

  async #fetch(query) {
    const turn = this.#turn;
    const path = `api/snapshot?${new URLSearchParams({ camera: this.camera.name, tab: this.tab, ...query })}`;
    const { snapshot: message } = await ask(path, { signal: AbortSignal.timeout(30_000) });
    const snapshot = message && (await Snapshot.decode(message));
    const dragging = this.#goal && this.snapshot && "place" in query; // on the way, any frame is better than none
    if (turn !== this.#turn && !dragging) return;
    if (snapshot) this.#show(snapshot);
    if (turn === this.#turn) {
      this.#goal = null;
      this.#steps -= query.step ?? 0;
      const { span, place } = this.camera;
      if (this.mode === "playing" && this.snapshot.place >= span[1]) this.#move(place >= span[1] ? "following" : "held");
    }
    this.onchange();
  }

  async run() {
    for (;;) {
      const [start, query] = [performance.now(), this.#query()];
      if (!query) {
        await new Promise((resolve) => setTimeout((this.#wake = resolve), IDLE_MS));
        continue;
      }
      try {
        await this.#fetch(query);
      } catch (error) {
        if (error instanceof Refusal) {
          if (this.mode !== "following") this.#move("held");
          this.refusal = error.message;
        }
        await sleep(RETRY_MS);
      }
      // On a busy machine a frame can outlast its period. Resting as long again leaves the labeler its core.
      const taken = performance.now() - start;
      await sleep(Math.max(FRAME_MS - taken, Math.min(taken, IDLE_MS)));
    }
  }
}
