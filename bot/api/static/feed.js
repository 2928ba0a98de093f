// One thread as it unfolds. In detail it also shows times, costs and what was attached.

import { follow } from "./client.js";
import { badge, button, h, put } from "./dom.js";
import { code, content, markdown } from "./posts.js";
import { count, dotted, moment, percent, placeName, t, usd } from "./words.js";

const LATEST = 600; // events; the rest on request
const STAGES = {
  ask: [t("waiting for a yes", "等待批准"), "warning"],
  deny: [t("denied", "已拒绝"), "danger"],
  allow: [t("allowed", "已允许"), "info"],
  running: [t("running", "执行中"), "info"],
  failed: [t("failed", "失败"), "danger"],
  dropped: [t("not run", "未执行"), "info"],
};

const prose = (tree) => h(".prose", markdown(tree));
const note = (...text) => h("p.note", text);
const fold = (title, text) => h("details.call", h("summary", h("span.grow", title)), code(text));

class Call {
  constructor({ name, input }) {
    const gist = Object.values(input).find((value) => typeof value === "string");
    this.mark = h("span");
    this.element = h(
      "details.call",
      h("summary", h("b", name), h("code.grow", gist?.slice(0, 200)), this.mark),
      code(JSON.stringify(input, null, 2)),
    );
  }

  reach(stage, at) {
    Object.assign(this, { stage, at });
    put(this.mark, badge(...STAGES[stage]));
  }

  finish({ text, failed, at }) {
    this.element.append(code(text));
    if (this.stage === "deny") return;
    if (failed) return this.reach("failed");
    const ms = new Date(at) - new Date(this.at ?? at);
    put(this.mark, badge(ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`, "success"));
  }
}

class Feed {
  calls = new Map();
  cards = new Map();
  list = h(".entries");
  draft = h(".draft");

  constructor(thread, detail) {
    Object.assign(this, { thread, detail });
  }

  /** Each event is handled by the method of its name. */
  take(name, event) {
    if (name === "draft") return put(this.draft, prose(event.tree));
    const made = [this[name]?.(event), event.posts.map((post) => this.post(post))];
    this.list.append(...made.flat(Infinity).filter(Boolean));
  }

  post(post) {
    const element = content(post, this.thread);
    if (post.type !== "card") return element;
    const old = this.cards.get(post.id);
    this.cards.set(post.id, element);
    return old ? old.replaceWith(element) : element;
  }

  opened({ forked_from: source, past }) {
    return [
      past.map(({ words, tree }) => (words ? h(".said", words) : prose(tree))),
      source && note(h("a", { href: `#threads/${source}` }, t("Forked here", "从这里分叉"))),
    ];
  }

  received({ words, attached, by, at }) {
    if (!this.detail) return words && h(".said", words);
    return [
      h("p.stamp", dotted(placeName(by), moment(at))),
      words && h(".said", words),
      attached && fold(t("Attached", "附带内容"), attached),
    ];
  }

  turn_started() {
    this.working = true;
  }

  model_replied({ tree, calls, usage }) {
    this.working = true;
    put(this.draft);
    const made = Object.entries(calls).map(([id, call]) => this.calls.set(id, new Call(call)).get(id));
    const cost = dotted(
      usage.model,
      t(`${count(usage.prompt)} in`, `输入 ${count(usage.prompt)}`),
      `${percent(usage.cache_read, usage.prompt)} ${t("cached", "缓存")}`,
      t(`${count(usage.output)} out`, `输出 ${count(usage.output)}`),
      usage.usd !== null && usd(usage.usd),
    );
    return [tree && prose(tree), this.detail && usage.model && h("p.cost", cost), made.map((c) => c.element)];
  }

  judged({ call, action, why }) {
    this.calls.get(call)?.reach(action);
    this.calls.get(call)?.element.append(h("p.quiet", why));
  }

  answered({ calls, choice }) {
    for (const id of calls) this.calls.get(id)?.reach(choice === "deny" ? "deny" : "allow");
  }

  call_started({ call, at }) {
    this.calls.get(call)?.reach("running", at);
  }

  call_finished(event) {
    this.calls.get(event.call)?.finish(event);
    this.calls.delete(event.call);
  }

  turn_ended({ parks }) {
    this.working = false;
    put(this.draft);
    for (const [id, call] of this.calls) {
      call.parked ||= parks.includes(id);
      if (!call.parked && this.calls.delete(id) && call.stage !== "deny") call.reach("dropped");
    }
  }

  compacted() {
    return this.detail && note(t("The context was compacted", "上下文已压缩"));
  }

  delivered({ error }) {
    return note(t("Not delivered: ", "未送达："), error);
  }

  get asking() {
    return [...this.calls.values()].some((call) => call.stage === "ask" && !call.parked);
  }
}

/** Fills `box` until the signal aborts. `around` wraps each change, as for scrolling. */
export function showThread(box, thread, signal, { detail, around, after = -LATEST }) {
  const feed = new Feed(thread, detail);
  const replaced = new AbortController();
  const everything = async () => {
    replaced.abort();
    showThread(box, thread, signal, { detail, around, after: 0 });
  };
  let first = true;
  put(box, feed.list, feed.draft);
  follow(`threads/${thread}/timeline`, after, AbortSignal.any([signal, replaced.signal]), (batch) =>
    around(feed, () => {
      for (const [name, event] of batch) {
        if (first && name !== "opened" && after) box.prepend(note(button(t("Show earlier", "显示更早的内容"), everything)));
        first = false;
        feed.take(name, event);
      }
      feed.draft.classList.toggle("working", Boolean(feed.working) && !feed.asking);
    }),
  );
}
