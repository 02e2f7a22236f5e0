// The kinds to paint with, by class, and the form that adds one.

import { Refusal, byId, classes, element, setText, swatch } from "./page.js";

const MIX = { name: null, title: "mix", label: classes.length, colour: [255, 255, 255], any: true };
const ANY_VERTICAL = { title: "vertical", colour: [128, 128, 128], any: true }; // found only in masks made elsewhere

/** What each label of a frame stands for. */
export function byLabel(kinds) {
  const titled = kinds.map((kind) => ({ ...kind, title: kind.any ? `any ${kind.name}` : kind.name }));
  return Object.assign(titled, { 254: ANY_VERTICAL, 255: MIX });
}

export class KindPicker {
  chosen = null;
  #kinds = [];
  #buttons = [];
  #listed = "";

  /** `add({name, label})` saves a new kind, has it shown here, and gives its name as the folder spells it. */
  constructor(add) {
    const dialog = byId("new-kind");
    byId("kind-class").append(...classes.map(({ name }, value) => element("option", { value }, name)));
    byId("kind-cancel").onclick = () => dialog.close();
    // The page's shortcuts, and its way of dropping the focus after a click, would spoil typing.
    for (const type of ["keydown", "pointerup"]) dialog.addEventListener(type, (event) => dialog.open && event.stopPropagation());
    dialog.onsubmit = async (event) => {
      event.preventDefault();
      try {
        const name = await add({ name: byId("kind-name").value, label: Number(byId("kind-class").value) });
        this.#choose(this.#kinds.find((kind) => kind.name === name));
        dialog.close();
      } catch (error) {
        setText(byId("kind-error"), error instanceof Refusal ? error.message : "Skyground did not answer");
        byId("kind-error").hidden = false;
      }
    };
  }

  /** A digit chooses a class, and each further press its next kind. */
  keys = {
    ...Object.fromEntries([...classes, MIX].map((_, label) => [label + 1, () => this.#cycle(label)])),
    m: () => this.#choose(MIX),
    k: () => this.#ask(),
  };

  show(kinds) {
    if (this.#listed === JSON.stringify(kinds)) return;
    this.#listed = JSON.stringify(kinds);
    this.#kinds = byLabel(kinds).filter((kind) => kind !== ANY_VERTICAL);
    this.#kinds.sort((one, other) => one.any - other.any);
    this.#buttons = this.#kinds.map((kind) => {
      const patch = swatch(kind.colour);
      patch.classList.toggle("hatched", kind.any);
      const text = element("span", { className: "name" }, kind.any && kind.name ? "any" : kind.title);
      return element("button", { title: kind.title, ariaLabel: kind.title, onclick: () => this.#choose(kind) }, patch, text);
    });
    const rows = [...classes, { name: "" }].map(({ name }, label) => [
      element("span", {}, element("kbd", {}, label + 1), ` ${name}`),
      element("div", {}, ...this.#buttons.filter((_, at) => this.#kinds[at].label === label)),
    ]);
    rows.at(-1)[1].append(element("button", { id: "add-kind", onclick: () => this.#ask() }, "New kind…", element("kbd", {}, "K")));
    byId("kinds").replaceChildren(...rows.flat());
    this.#choose(this.#kinds.find((kind) => kind.name === this.chosen?.name) ?? this.#kinds[0]);
  }

  #choose(kind) {
    this.chosen = kind;
    this.#buttons.forEach((button, at) => button.setAttribute("aria-pressed", this.#kinds[at] === kind));
  }

  #cycle(label) {
    const kinds = this.#kinds.filter((kind) => kind.label === label);
    this.#choose(kinds[(kinds.indexOf(this.chosen) + 1) % kinds.length]);
  }

  #ask() {
    byId("kind-name").form.reset();
    byId("kind-error").hidden = true;
    byId("new-kind").showModal();
  }
}
