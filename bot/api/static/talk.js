// The views of conversations: chat, open approvals, threads and one thread's timeline.

import { get, newKey, post } from "./client.js";
import { badge, button, empty, h, heading, icon, put, section } from "./dom.js";
import { showThread } from "./feed.js";
import { card, code } from "./posts.js";
import { ago, count, dotted, percent, placeName, some, t, usd } from "./words.js";

const PAGE = 100;

export const figures = (...pairs) =>
  h("dl.figures", pairs.map(([name, value]) => h("div", h("dt", name), h("dd", value))));

export async function chat({ signal }) {
  const box = h(".feed", { role: "log" });
  const scroller = h(
    ".scroller",
    box,
    empty(t("What can I do for you?", "有什么吩咐？"), t("/help lists the commands.", "输入 /help 查看命令。")),
  );
  let thread, following;
  let key = newKey(); // the same until it is taken, so that sending again cannot double it

  const input = h("textarea", {
    rows: 1,
    "aria-label": t("Message", "消息"),
    placeholder: t("Message guanjia", "给管家发消息"),
    oninput: () => {
      key = newKey();
      sessionStorage.setItem("unsent", input.value);
    },
    onkeydown: (event) => {
      // Enter also picks a word in an input method, where Safari reports only the key code.
      const composing = event.isComposing || event.keyCode === 229;
      if (event.key !== "Enter" || event.shiftKey || composing) return;
      event.preventDefault();
      send.click();
    },
  }, sessionStorage.getItem("unsent"));
  const say = async (text, key) => open((await post("chat", { text, key })).thread);
  const send = button(icon("send"), async () => {
    const text = input.value;
    if (!text.trim()) return;
    await say(text, key);
    if (input.value.startsWith(text)) input.value = input.value.slice(text.length);
    input.dispatchEvent(new Event("input"));
    input.focus();
    scroller.scrollTop = scroller.scrollHeight;
  }, "primary");
  const stop = button(icon("stop"), () => post(`threads/${thread}/interrupt`));
  send.ariaLabel = t("Send", "发送");
  stop.ariaLabel = t("Stop", "停止");
  const timeline = h("a.button.plain", t("Timeline", "时间线"));

  function around(feed, change) {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
    change();
    stop.hidden = !feed.working;
    if (atEnd) scroller.scrollTop = scroller.scrollHeight;
  }

  function open(id) {
    if (id === thread) return;
    following?.abort();
    [thread, following, stop.hidden] = [id, new AbortController(), true];
    timeline.href = `#threads/${id}`;
    showThread(box, id, AbortSignal.any([signal, following.signal]), { around });
  }

  open((await get("overview")).thread);
  addEventListener("overview", ({ detail }) => open(detail.thread), { signal });
  if (matchMedia("(hover: hover)").matches) setTimeout(() => input.focus());
  const fresh = button(t("New chat", "新对话"), () => say("/new", newKey()));
  return h(".chat", heading(t("Chat", "对话"), "", timeline, fresh), scroller, h(".composer", input, stop, send));
}

export async function approvals({ signal }) {
  const list = h(".stack");
  let shown;

  function show(ask) {
    const about = dotted(placeName(ask.chat_name), ago(ask.at));
    const link = h("a.quiet", { href: `#threads/${ask.thread}` }, about);
    if (ask.shown) return card(ask.shown, ask.thread, link);
    const title = h("h3.grow", t("Answer this where it was asked", "请在发起处回答"));
    return h("article.card.info", h(".title", title, link), code(ask.summary));
  }

  async function load() {
    const asks = await get("approvals");
    shown = String(asks.map((ask) => ask.card));
    const none = t("Requests from every chat appear here.", "各个聊天里需要批准的请求会出现在这里。");
    put(list, asks.length ? asks.map(show) : empty(t("Nothing is waiting for you", "没有待批的请求"), none));
  }

  await load();
  addEventListener("overview", ({ detail }) => String(detail.approvals) !== shown && load(), { signal });
  return h(".page", heading(t("Approvals", "审批"), t("From every chat, oldest first.", "来自所有聊天，最早的在前。")), list);
}

const UNTITLED = new Map([["main", t("Untitled", "未命名")], ["notices", t("Notices", "通知")]]);
const titleOf = ({ title, agent }) => title || UNTITLED.get(agent) || agent;
const origin = ({ chat_name, title, agent, turns }) =>
  dotted(placeName(chat_name), title && agent !== "main" && agent, turns && some(turns, "turn", "轮"));

const threadRow = (thread) =>
  h(
    "a.row",
    { href: `#threads/${thread.id}` },
    h(".grow", h(".name", titleOf(thread)), h(".quiet", origin(thread))),
    thread.busy && badge(t("open", "进行中"), "warning"),
    h("span.quiet", ago(thread.updated)),
  );

export async function threads(view) {
  if (view.argument) return timeline(view);
  const list = h(".panel");
  let offset = 0;

  async function load() {
    const found = await get(`threads?limit=${PAGE}&offset=${offset}`);
    offset += PAGE;
    more.hidden = found.length < PAGE;
    list.append(...found.filter((it) => it.title || it.turns || it.agent !== "main").map(threadRow));
  }

  const more = button(t("Show more", "显示更多"), load);
  await load();
  const about = t("Conversations, jobs and agents, latest first.", "对话、定时任务和子代理，最近的在前。");
  return h(
    ".page",
    heading(t("Threads", "会话"), about),
    list.firstChild ? list : empty(t("No threads yet", "还没有会话")),
    h("p.note", more),
  );
}

async function timeline({ argument, signal }) {
  const path = `threads/${encodeURIComponent(argument)}`;
  const thread = await get(path);
  const [box, totals] = [h(".feed"), h("div")];
  const tally = (it) =>
    put(totals, figures(
      [t("Cost", "花费"), usd(it.usd)],
      [t("Model calls", "模型调用"), String(it.model_calls)],
      [t("Tokens", "Token"), count(it.prompt_tokens + it.output_tokens)],
      [t("Cached", "缓存命中"), percent(it.cached_tokens, it.prompt_tokens)],
    ));
  const goOn = (how) => async () => {
    await post(`${path}/${how}`, { console: true });
    location.hash = "chat";
  };
  const stop = button(t("Stop", "停止"), () => post(`${path}/interrupt`), "danger");
  stop.hidden = true;

  function around(feed, change) {
    const was = feed.working;
    change();
    stop.hidden = !feed.working;
    if (was && !feed.working) get(path).then(tally);
  }

  tally(thread);
  showThread(box, thread.id, signal, { detail: true, around });
  const ours = thread.scope === "owner" && thread.agent === "main" && thread.turns;
  const actions = ours && [button(t("Fork", "分叉"), goOn("fork")), button(t("Resume", "继续"), goOn("resume"))];
  return h(
    ".page",
    heading(titleOf(thread), dotted(origin(thread), thread.id), stop, actions),
    totals,
    box,
    thread.children.length && section(t("Started from here", "由此发起"), thread.children.map(threadRow)),
  );
}
