// The views of what the bot keeps: rules, memory, inspections and spending.

import { get, post, remove } from "./client.js";
import { badge, careful, empty, h, heading, put, section, toast } from "./dom.js";
import { chart, code } from "./posts.js";
import { figures } from "./talk.js";
import { ago, count, day, dotted, moment, number, percent, placeName, some, t, usd } from "./words.js";

const ACTIONS = {
  allow: [t("allow", "允许"), "success"],
  ask: [t("ask", "询问"), "warning"],
  deny: [t("deny", "拒绝"), "danger"],
};
const ORIGINS = {
  owner: t("written by hand", "手写"),
  said: t("asked to remember", "要求记住"),
  agent: t("noted by guanjia", "管家记下"),
  dream: t("from a dream", "夜间整理"),
  import: t("imported", "导入"),
};
const SEVERITIES = {
  info: [t("info", "提示"), "info"],
  warning: [t("warning", "警告"), "warning"],
  critical: [t("critical", "严重"), "danger"],
};

const trouble = (text) => text && h("article.card.danger", h("p.plain", text));

export async function rules({ reload }) {
  const { rules, scopes, problem } = await get("policy");
  const rule = (it) =>
    h(
      ".row",
      badge(...ACTIONS[it.action]),
      h(".grow", h("code", it.pattern), h(".quiet", dotted(it.permission, ...it.chats, it.note, it.by, Date.parse(it.at) && day(it.at)))),
      careful(t("Revoke", "撤销"), () => remove(`policy/rules/${it.id}`).then(reload)),
    );
  const scope = ({ name, mode, folders }) =>
    h(".row", h(".grow", h(".name", placeName(name)), h(".quiet", dotted(...folders))), badge(mode));
  const group = (title, found) => found.length && section(title, found.map(rule));
  const about = t("The last rule that matches wins.", "以最后一条匹配的规则为准。");
  const none = t("“Always” on a card saves one.", "在卡片上选择“始终允许”就会保存一条。");
  return h(
    ".page",
    heading(t("Rules", "规则"), about),
    trouble(problem),
    !rules.length && empty(t("No rules yet", "还没有规则"), none),
    group(t("Written", "手写的规则"), rules.filter((it) => !it.amends)),
    group(t("Saved by “Always”", "“始终允许”保存的规则"), rules.filter((it) => it.amends)),
    scopes.length && section(t("Modes and folders", "模式和文件夹"), scopes.map(scope)),
  );
}

export async function memory({ argument, reload }) {
  const scope = argument || "owner";
  const path = `memory/${encodeURIComponent(scope)}`;
  const [scopes, { facts, broken }, dreams] = await Promise.all(["memory", path, `${path}/dreams`].map(get));

  const source = ({ text, speaker, at, thread }) =>
    h("blockquote", h("p.plain", text), h("a.quiet", { href: thread && `#threads/${thread}` }, dotted(placeName(speaker), at && moment(at))));

  function fact(it) {
    const [own, sources] = [`${path}/facts/${encodeURIComponent(it.id)}`, h(".stack")];
    const ontoggle = async ({ target }) => target.open && put(sources, (await get(`${own}/sources`)).map(source));
    const about = dotted(it.topic, ORIGINS[it.origin], it.sources.length && some(it.sources.length, "source", "条出处"), ago(it.last_seen));
    return h(
      "details.fact",
      { ontoggle },
      h(
        "summary.row",
        h(".grow", h("p.plain", it.text), h(".quiet", about)),
        it.shared.length && badge(t("shared", "已共享"), "success"),
        it.status === "dormant" && badge(t("dormant", "休眠")),
      ),
      h(
        ".stack",
        sources,
        it.history.map(({ text, until }) => h("p.quiet", t(`Until ${day(until)}: `, `${day(until)}之前：`), h("del", text))),
        h(".actions", careful(t("Forget", "遗忘"), () => remove(own).then(reload))),
      ),
    );
  }

  const undo = (id) => async () => {
    toast((await post(`${path}/dreams/${id}/undo`)).notice);
    await reload();
  };
  const dream = ({ id, at, lines, undone }) =>
    h(
      "article.card",
      h(".title", h("h3.grow", moment(at)), undone ? badge(t("undone", "已撤销")) : careful(t("Undo", "撤销"), undo(id))),
      lines.length && code(lines.join("\n"), "diff"),
    );

  const list = h(".panel");
  const SHOWN = 200;
  const filter = (words) => {
    const found = facts.filter((it) => `${it.topic} ${it.text}`.toLowerCase().includes(words.trim().toLowerCase()));
    const rest = found.length - SHOWN;
    put(list, found.slice(0, SHOWN).map(fact), rest > 0 && h(".row.quiet", t(`Search to see the other ${rest}.`, `另有 ${rest} 条，请搜索。`)));
  };
  filter("");
  const label = t("Search facts", "搜索记忆");
  const search = h("input", { type: "search", placeholder: label, "aria-label": label, oninput: () => filter(search.value) });
  const choice = h(
    "select",
    { "aria-label": t("Whose memory", "谁的记忆"), onchange: () => (location.hash = `memory/${choice.value}`) },
    scopes.map((it) => h("option", { value: it.scope, selected: it.scope === scope }, placeName(it.name))),
  );
  const none = t("Say “remember …” in a chat.", "在聊天里说“记住……”即可。");
  return h(
    ".page",
    heading(t("Memory", "记忆"), some(facts.length, "fact", "条记忆"), scopes.length > 1 && choice),
    broken.map(trouble),
    facts.length ? h(".stack", search, list) : empty(t("Nothing remembered yet", "还没有记忆"), none),
    dreams.length && h("section", h("h2", t("What dreams changed", "夜间整理的改动")), h(".stack", dreams.map(dream))),
  );
}

export async function inspections() {
  const all = await get("inspections");
  const finding = ({ severity, summary, evidence, since, check }) =>
    h(
      "details.call",
      h("summary", badge(...SEVERITIES[severity]), h("span.grow", `${check}: ${summary}`), h("span.quiet", ago(since))),
      code(evidence || summary),
    );
  const trend = ({ title, unit, trend }, findings) =>
    chart(title, trend.map(([at, value]) => [moment(at), value]), {
      format: (value) => `${number(value)} ${unit}`.replace(" %", "%"),
      top: unit === "%" ? 100 : 0,
      tone: SEVERITIES[findings.find((it) => it.check === title)?.severity]?.[1],
    });

  function inspection({ name, problem, schedule, ran, checks = [], findings = [] }) {
    const [state, tone] = problem
      ? [t("broken", "文件有误"), "danger"]
      : findings.length
        ? [some(findings.length, "finding", "个问题"), SEVERITIES[findings[0].severity][1]]
        : ran ? [t("all clear", "正常"), "success"] : [t("not run yet", "尚未运行"), "info"];
    const charted = checks.filter((check) => check.trend.length > 1);
    return h(
      "article.card",
      h(".title", h("h3", name), badge(state, tone), h("span.grow"), h("code.quiet", schedule), ran && h("span.quiet", ago(ran))),
      problem && h("p.plain", problem),
      findings.map(finding),
      charted.length && h(".charts", charted.map((check) => trend(check, findings))),
      charted.length < checks.length && h("p.quiet", dotted(...checks.filter((c) => !charted.includes(c)).map((c) => c.title))),
    );
  }

  const none = t("Ask in a chat: “watch my website every 10 minutes”.", "在聊天里说：“每 10 分钟检查一下我的网站”。");
  return h(
    ".page",
    heading(t("Inspections", "巡检"), t("Open findings and recent trends.", "未解决的问题和近期趋势。")),
    all.length ? h(".stack", all.map(inspection)) : empty(t("Nothing is being watched", "还没有巡检"), none),
  );
}

export async function spending() {
  const { days, daily_usd: cap, ...tables } = await get("spending");
  const sum = (field) => tables.day.reduce((total, it) => total + it[field], 0);
  const spent = new Map(tables.day.map((it) => [it.name, it.usd ?? 0]));
  const points = days.map((date) => [day(`${date}T12:00`), spent.get(date) ?? 0]);
  const row = (it) =>
    h(
      ".row",
      h(".grow", h(".name", placeName(it.name)), h(".quiet", dotted(
        some(it.calls, "call", "次调用"),
        `${percent(it.cached_tokens, it.prompt_tokens)} ${t("cached", "缓存")}`,
        it.unpriced_tokens && `${count(it.unpriced_tokens)} ${t("tokens with no known price", "token 价格未知")}`,
      ))),
      h("progress", { max: sum("usd") || 1, value: it.usd ?? 0 }),
      h("b.amount", usd(it.usd)),
    );
  const titles = { chat: t("By chat", "按聊天"), job: t("By job", "按任务"), purpose: t("By purpose", "按用途") };
  return h(
    ".page",
    heading(t("Spending", "花费"), t(`The daily cap is ${usd(cap)}.`, `每日上限 ${usd(cap)}。`)),
    figures(
      [t("Today", "今天"), usd(points.at(-1)[1])],
      [t(`${days.length} days`, `近 ${days.length} 天`), usd(sum("usd"))],
      [t("Model calls", "模型调用"), count(sum("calls"))],
      [t("Cached", "缓存命中"), percent(sum("cached_tokens"), sum("prompt_tokens"))],
    ),
    h("article.card.tall", chart(t("By day", "按天"), points, { bars: true, format: usd })),
    Object.entries(titles).map(([by, title]) => tables[by].length && section(title, tables[by].map(row))),
  );
}
