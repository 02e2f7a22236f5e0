// The kinds to paint with, by class, and the form that adds or changes one.

import { Refusal, byId, classes, element, setText, showList, swatch } from "./page.js";

const MIX = { name: null, title: "mix", label: classes.length, colour: [255, 255, 255], any: true };

/** What each of the 256 ids in a frame's labels stands for. */
export function byLabel(kinds) {
  const all = Array(256).fill(MIX);
  for (const kind of kinds) all[kind.id] = { ...kind, title: kind.any ? `any ${kind.name}` : kind.name };
  return all;
}

export class KindPicker {
  chosen = null;
  onchoose = () => {};
  #kinds = [];
  #edited = null; // the kind in the form, or null for a new one

  /** `save({old, name, label})` stores a kind, has it shown here, and gives its name as the folder spells it. */
  constructor(save) {
    const dialog = byId("kind-form");
    const submit = async (name, label) => {
      try {
        this.#choose(await save({ old: this.#edited?.name, name, label }));
        dialog.close();
      } catch (error) {
        setText(byId("kind-error"), error instanceof Refusal ? error.message : "Skyground did not answer");
      }
    };
    byId("kind-class").append(...classes.map(({ name }, value) => element("option", { value }, name)));
    byId("add-kind").onclick = () => this.#ask(null);
    byId("edit-kind").onclick = () => this.#ask(this.chosen);
    byId("kind-cancel").onclick = () => dialog.close();
    byId("kind-remove").onclick = () => submit(classes[this.#edited.label].name, this.#edited.label);
    dialog.onsubmit = (event) => {
      event.preventDefault();
      submit(byId("kind-name").value, Number(byId("kind-class").value));
    };
  }

  /** A digit chooses a class, and each further press its next kind. */
  keys = {
    ...Object.fromEntries([...classes, MIX].map((_, label) => [label + 1, () => this.#cycle(label)])),
    m: () => this.#choose(MIX.name),
  };

  show(kinds) {
    // Several ids may share a name. One that is of no single class comes from masks made elsewhere, and is not painted.
    const paintable = byLabel(kinds).filter(({ label }) => label < classes.length);
    this.#kinds = [...paintable.filter((kind) => kind === paintable.find(({ name }) => name === kind.name)), MIX];
    this.#kinds.sort((one, other) => one.any - other.any);
    const button = (kind) => {
      const patch = swatch(kind.colour);
      patch.classList.toggle("hatched", kind.any);
      const text = element("span", { className: "name" }, kind.any && kind.name ? "any" : kind.title);
      return element("button", { title: kind.title, ariaLabel: kind.title, onclick: () => this.#choose(kind.name) }, patch, text);
    };
    const rows = [...classes, { name: "" }].map(({ name }, label) => [name, this.#kinds.filter((kind) => kind.label === label)]);
    showList(byId("kinds"), rows, ([name, own], label) => [
      element("span", {}, element("kbd", {}, label + 1), ` ${name}`),
      element("div", {}, ...own.map(button)),
    ]);
    this.#choose(this.chosen?.name);
  }

  #choose(name) {
    this.chosen = this.#kinds.find((kind) => kind.name === name) ?? this.#kinds[0];
    for (const button of byId("kinds").querySelectorAll("button")) button.ariaPressed = button.title === this.chosen.title;
    byId("edit-kind").disabled = !this.chosen.own;
    this.onchoose();
  }

  #cycle(label) {
    const kinds = this.#kinds.filter((kind) => kind.label === label);
    if (kinds.length) this.#choose(kinds[(kinds.indexOf(this.chosen) + 1) % kinds.length].name);
  }

  #ask(kind) {
    this.#edited = kind;
    [byId("kind-name").value, byId("kind-class").value] = [kind?.name ?? "", kind?.label ?? ""];
    setText(byId("kind-title"), kind ? "Change this kind" : "New kind");
    setText(byId("kind-error"), "");
    setText(byId("kind-save"), kind ? "Save" : "Add");
    byId("kind-remove").hidden = !kind;
    byId("kind-form").showModal();
  }
}
