// The two languages, and how times and amounts are written in them.

export const language =
  localStorage.getItem("language") ?? (navigator.language.startsWith("zh") ? "zh" : "en");

export const t = (en, zh) => (language === "zh" ? zh : en);

const locale = navigator.language.startsWith(language) ? navigator.language : language;
const dates = (options) => {
  const format = new Intl.DateTimeFormat(locale, options);
  return (at) => format.format(new Date(at));
};
const HOURS = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export const day = dates({ month: "short", day: "numeric" });
export const moment = dates({ month: "short", day: "numeric", ...HOURS });
export const count = new Intl.NumberFormat(locale, { notation: "compact" }).format;
export const number = new Intl.NumberFormat(locale, { maximumFractionDigits: 2 }).format;
export const percent = (part, whole) => `${Math.round((100 * part) / (whole || 1))}%`;
export const usd = (sum) => (sum === null ? "–" : `$${sum.toFixed(sum && sum < 0.1 ? 4 : 2)}`);
export const some = (n, noun, zh) => t(`${n} ${noun}${n === 1 ? "" : "s"}`, `${n} ${zh}`);
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export function ago(at) {
  const minutes = (new Date(at) - Date.now()) / 60_000;
  const [size, unit] =
    Math.abs(minutes) < 60 ? [1, "minute"] : Math.abs(minutes) < 1440 ? [60, "hour"] : [1440, "day"];
  if (Math.abs(minutes) < 1) return t("just now", "刚刚");
  if (Math.abs(minutes) > 20_000) return day(at);
  return new Intl.RelativeTimeFormat(locale).format(Math.round(minutes / size), unit);
}

const PLACES = {
  "api:owner": t("Console", "控制台"),
  "terminal:local": t("Terminal", "终端"),
  owner: t("You", "你"),
};
export const placeName = (name) => (Object.hasOwn(PLACES, name) ? PLACES[name] : name);
