// What both pages need. Text only ever enters a page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function coloured(node, colour) {
  node.style.setProperty("--colour", `rgb(${colour})`);
  return node;
}

export const swatch = (colour) => coloured(element("i", { className: "swatch" }), colour);
export const chip = ({ colour, name }) => element("span", {}, swatch(colour), name);

export function press(buttons, chosen) {
  [...buttons].forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
}

/** Unchanged text is left alone, or a screen reader would repeat it at every poll. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function showState(node, state) {
  setText(node, state);
  node.dataset.state = state;
}

export function showNotice(text, state = "") {
  const notice = byId("notice");
  setText(notice, text);
  notice.hidden = !text;
  notice.dataset.state = state;
}

/** Builds a child for each item, but only when the items change, so that no focus or click is lost to a poll. */
export function showList(node, items, build) {
  if (node.shows !== JSON.stringify(items)) node.replaceChildren(...items.flatMap(build));
  node.shows = JSON.stringify(items);
}

/** With no bitmap, the canvas is cleared. */
export function drawBitmap(canvas, bitmap, scale = 1) {
  [canvas.width, canvas.height] = [bitmap?.width ?? 1, bitmap?.height ?? 1].map((side) => Math.ceil(side * scale));
  const pen = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "medium" });
  if (bitmap) pen.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
}

/** The server answered, and said no. Any other error from `ask` means that it did not answer. */
export class Refusal extends Error {}

export async function ask(path, options = { signal: AbortSignal.timeout(5000) }) {
  const response = await fetch(path, options);
  const answer = await response.json();
  if (!response.ok) throw new Refusal(answer.error);
  return answer;
}

/** `actions` is keyed by lower-case key names, with "ctrl+" for Control or Command. Other keys click their control. */
export function bindKeys(actions) {
  for (const control of document.querySelectorAll("[aria-keyshortcuts]")) {
    const keys = control.ariaKeyShortcuts.toLowerCase().split(" ");
    for (const key of keys) actions[{ space: " ", plus: "+" }[key] ?? key] = () => control.click();
  }
  const inDialog = () => document.querySelector("dialog[open]");
  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const control = (event.ctrlKey || event.metaKey) && !event.altKey; // AltGr arrives as Control and Alt
    const ownKeys = event.target.matches("input[type=range]") ? /^(arrow|home|end)/ : /^( |enter)$/;
    const browserKey = event.altKey && key.startsWith("arrow");
    const action = actions[control ? `ctrl+${key}` : key];
    if (!action || browserKey || inDialog() || (event.target.matches("button, input") && ownKeys.test(key))) return;
    event.preventDefault();
    action(event);
  });
  // A control that was only clicked gives the keys back to the page, before the next key can reach it.
  const release = (event) => event.detail && !inDialog() && document.activeElement?.blur();
  for (const type of ["mouseup", "click"]) addEventListener(type, release, { capture: true });
}

export const classes = await ask("api/classes");
