// Shows what a chat can hold: Markdown, code, charts, files and cards.

import { post, request } from "./client.js";
import { button, h, icon, put, svg, toast } from "./dom.js";
import { number, t } from "./words.js";

/** From the server's tree, which holds only known tags, and links to the web. */
export function markdown(node) {
  if (typeof node === "string") return node;
  const [tag, { href, start }, ...children] = node;
  const link = href && { href, title: href, target: "_blank", rel: "noopener noreferrer" };
  return h(tag, { start, ...link }, children.map(markdown));
}

export function code(text, syntax) {
  if (syntax !== "diff") return h("pre", text);
  const kinds = { "+": ".added", "-": ".removed" };
  return h("pre.diff", text.split("\n").map((line) => h(kinds[line[0]] ?? "div", line || " ")));
}

/** Points are [label, value], oldest first. The caption follows the pointer. */
export function chart(title, points, { bars = false, format = number, top = 0, tone = "info" } = {}) {
  if (!points.length) return h("figure.chart", h("figcaption", h("span.grow", title)));
  const values = points.map(([, value]) => value);
  const low = Math.min(0, ...values);
  const peak = Math.max(...values);
  const span = Math.max(peak, top) - low || 1;
  const y = (value) => 58 - (54 * (value - low)) / span;
  const width = bars ? points.length : Math.max(points.length - 1, 1);
  const line = values.map((value, x) => `${x},${y(value)}`).join(" ");
  const marks = bars
    ? values.map((v, x) => svg("rect", { x: x + 0.15, width: 0.7, y: y(v), height: 59 - y(v) }))
    : [
        svg("polygon", { points: `0,60 ${line} ${points.length - 1},60` }),
        svg("polyline", { points: line }),
      ];
  const reading = h("span");
  const read = ([label, value]) => put(reading, h("span.quiet", label), " · ", h("b", format(value)));
  const onpointermove = ({ clientX, currentTarget }) => {
    const box = currentTarget.getBoundingClientRect();
    const at = Math.floor((width * (clientX - box.left)) / box.width + (bars ? 0 : 0.5));
    read(points[at] ?? points.at(-1));
  };
  const onpointerleave = () => read(points.at(-1));
  const frame = { viewBox: `0 0 ${width} 60`, preserveAspectRatio: "none", role: "img" };
  onpointerleave();
  return h(
    `figure.chart.${tone}`,
    h("figcaption", h("span.grow", title), reading),
    svg("svg", { ...frame, "aria-label": title, onpointermove, onpointerleave }, marks),
    h(".axis", h("span", points[0][0]), h("span", t("peak ", "峰值 "), format(peak))),
  );
}

async function download({ name, blob }) {
  const href = URL.createObjectURL(await (await request(`files/${blob}`)).blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function card({ id, kind, title, tone, parts, buttons }, thread, about) {
  const press = ({ id: pressed }) => async () => {
    toast((await post(`threads/${thread}/cards/${id}`, { button: pressed })).notice);
    dispatchEvent(new Event("changed"));
  };
  return h(
    `article.card.${tone}${kind === "approval" ? ".approval" : ""}`,
    h(".title", h("h3.grow", title), about),
    parts.map((part) => content(part)),
    buttons.length && h(".actions", buttons.map((b) => button(b.label, press(b), b.style))),
  );
}

export function content(it, thread) {
  switch (it.type) {
    case "markdown":
      return h(".prose", markdown(it.tree));
    case "code":
      return code(it.text, it.syntax);
    case "chart":
      return chart(it.title, it.points);
    case "file":
      return h("div", button([icon("file"), it.name], () => download(it)));
    case "card":
      return card(it, thread);
    default:
      return h("p.plain", it.text);
  }
}
