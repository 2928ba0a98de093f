// Builds elements. A string is always a text node: nothing here, or anywhere, parses HTML.

import { t } from "./words.js";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value || value === 0) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** h("a.row", {href}, ...children). The attributes may be left out; so may a falsy child. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return fill(document.createElement(tag || "div"), { class: classes.join(" "), ...attributes }, children);
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const put = (element, ...children) => {
  element.replaceChildren();
  return fill(element, {}, children);
};

const ICONS = {
  chat: "M6 5h12a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2h-6l-4 3.5V17H6a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2z",
  approvals: "M12 3.5a8.5 8.5 0 1 0 0 17 8.5 8.5 0 0 0 0-17zM8.5 12.2l2.4 2.4 4.6-5",
  threads: "M9 6.5h11M9 12h11M9 17.5h11M4.5 6.5h.5M4.5 12h.5M4.5 17.5h.5",
  rules: "M12 3.5 5 6v6c0 4 3 7 7 8.5 4-1.5 7-4.5 7-8.5V6z",
  memory: "M12 7c-2-1.7-5-2-8-1.5v12c3-.5 6-.2 8 1.5 2-1.7 5-2 8-1.5v-12c-3-.5-6-.2-8 1.5zv12",
  inspections: "M3 12.5h4l2.5-7 5 13 2.5-6h4",
  spending: "M5.5 19.5v-6M12 19.5v-15M18.5 19.5v-10",
  send: "M12 19V5.5M6 11l6-6 6 6",
  stop: "M8 8h8v8H8z",
  file: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 19.5h14",
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: ICONS[name] }));

export const badge = (text, tone = "info") => h(`span.badge.${tone}`, text);
export const empty = (title, ...more) => h(".empty", h("h2", title), h("p", more));
export const section = (title, ...rows) => h("section", h("h2", title), h(".panel", rows));
export const heading = (title, about, ...actions) =>
  h("header", h(".grow", h("h1", title), about && h("p.quiet", about)), h(".actions", actions));

export function toast(text) {
  const note = h(".toast", { role: "status", onanimationend: () => note.remove() }, text);
  document.querySelector(".toast")?.remove();
  if (text) document.body.append(note);
}

/** A button that cannot be pressed again while it works, and that says why it failed. */
export function button(label, act, style = "default") {
  const onclick = async ({ detail: clicks }) => {
    if (clicks > 1) return; // a double click must not answer the card that moves into its place
    element.disabled = true;
    await act().catch((error) => toast(error.message));
    element.disabled = false;
  };
  const element = h(`button.${style}`, { type: "button", onclick }, label);
  return element;
}

/** For what cannot be taken back: the first press only asks. */
export function careful(label, act) {
  const element = button(label, async () => {
    if (element.classList.replace("plain", "danger")) put(element, t(`${label}?`, `确定${label}？`));
    else await act();
  }, "plain");
  element.addEventListener("blur", () => (put(element, label).className = "plain"));
  return element;
}
