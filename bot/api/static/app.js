// The frame: signing in, navigation, and the poll that keeps the count of open approvals.

import { SignedOut, get, redeem } from "./client.js";
import { button, empty, h, icon, put, toast } from "./dom.js";
import { inspections, memory, rules, spending } from "./household.js";
import { approvals, chat, threads } from "./talk.js";
import { language, t } from "./words.js";

const POLL_MS = 2000;
const VIEWS = new Map([
  ["chat", [t("Chat", "对话"), chat]],
  ["approvals", [t("Approvals", "审批"), approvals]],
  ["threads", [t("Threads", "会话"), threads]],
  ["rules", [t("Rules", "规则"), rules]],
  ["memory", [t("Memory", "记忆"), memory]],
  ["inspections", [t("Inspections", "巡检"), inspections]],
  ["spending", [t("Spending", "花费"), spending]],
]);

const main = h("main");
const waiting = h("span.count");
const offline = h(".offline", { role: "alert", hidden: true }, t("Reconnecting to guanjia…", "正在重新连接管家……"));
const links = [...VIEWS].map(([name, [title]]) =>
  h("a", { href: `#${name}` }, icon(name), h("span", title), name === "approvals" && waiting),
);
let leaving = new AbortController();

const seal = () => h("img", { src: "static/seal.svg", alt: "" });
const store = (name, value) => async () => {
  value ? localStorage.setItem(name, value) : localStorage.removeItem(name);
  location.reload();
};

function signIn() {
  if (document.querySelector(".door")) return;
  leaving.abort();
  const label = t("or paste the token from api.token", "或粘贴 api.token 里的令牌");
  const onchange = ({ target }) => store("token", target.value.replace(/[^!-~]/g, ""))();
  put(document.body, h(
    ".door",
    seal(),
    empty(t("Sign in", "登录"), t("For a new link, run ", "获取新的链接，请运行 "), h("code", "guanjia console")),
    h("input", { type: "password", placeholder: label, "aria-label": label, onchange }),
  ));
}

async function route() {
  if (location.hash.startsWith("#ticket=")) return location.reload();
  const [wanted, argument] = location.hash.slice(1).split("/");
  const name = VIEWS.has(wanted) ? wanted : "chat";
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  for (const link of links) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  const failed = (error) => empty(t("That did not work", "出错了"), error.message);
  const view = await VIEWS.get(name)[1]({ argument, signal, reload: route }).catch(failed);
  if (!signal.aborted) put(main, view);
}

async function poll() {
  try {
    const detail = await get("overview");
    const open = detail.approvals.length;
    put(waiting, open && String(open));
    document.title = `${open ? `(${open}) ` : ""}${t("guanjia", "管家")}`;
    if (!offline.hidden && main.querySelector(":scope > .empty")) route();
    offline.hidden = true;
    dispatchEvent(new CustomEvent("overview", { detail }));
  } catch (error) {
    if (error instanceof SignedOut) return signIn();
    offline.hidden = false;
  }
  return true;
}

async function start() {
  document.documentElement.lang = language;
  addEventListener("hashchange", route);
  const [, ticket] = location.hash.match(/^#ticket=(.*)/) ?? [];
  let refusal;
  if (ticket) {
    history.replaceState(null, "", location.pathname);
    refusal = await redeem(ticket).catch((error) => error.message);
  }
  if (!(await poll())) return toast(refusal);
  const brand = h(".brand", seal(), h("b", t("guanjia", "管家")));
  const other = button(t("中文", "English"), store("language", t("zh", "en")), "plain");
  const settings = h(".settings", other, button(t("Sign out", "退出"), store("token"), "plain"));
  put(document.body, brand, h("nav", links), settings, main, offline);
  addEventListener("changed", poll);
  route();
  do await new Promise((wake) => setTimeout(wake, POLL_MS));
  while (await poll());
}

start();
