import { call, download, get } from "./api.js";
import { ceiling, legend, meter, percent, plot } from "./chart.js";
import { day, money, plural, words } from "./format.js";
import { action, card, editor, empty, field, figure, h, heading, input, link, live, select, table, to } from "./ui.js";

const dayLength = 86_400_000, mostDays = 90;
const use = p => meter(Math.max(p.funded, +p.paid + +p.held), ["busy", p.paid], ["wait", p.held]);
const useLegend = () => legend(["busy", "Spent"], ["wait", "Held for jobs"], ["gap", "Free"]);
const free = p => h(p.free < 0 ? "span.overdrawn" : "span", p.budgeted ? money(p.free, p.currency) : "No budget");

export function projects() {
  return [heading("Projects"), live(() => get("projects"), ({ projects }) => card("", projects.length === 0
    ? empty("You are in no project yet.", "An administrator adds you with ", h("code", "reprise project"), ". Your jobs show their costs either way.")
    : [table(projects,
      ["Project", p => [link(to("projects", p.name), p.name), h("small", p.cost_code)], "name"],
      ["Budget used", p => p.budgeted ? use(p) : h("small", "Charges are only recorded"), "wide"],
      ["Spent", p => money(p.paid, p.currency), "number"],
      ["Held", p => money(p.held, p.currency), "number"],
      ["Free", free, "number"]), useLegend()]), 10)];
}

function spending(days, currency) {
  if (days.length === 0) return empty("Nothing has been charged yet.", "Each attempt is charged as it ends.");
  const last = +new Date(days.at(-1).day), length = Math.min(mostDays, Math.max(14, (last - new Date(days[0].day)) / dayLength + 1));
  const bars = Array.from({ length }, (_, i) => ({ at: last - (length - 1 - i) * dayLength, charged: 0, subsidy: 0 }));
  for (const d of days) {
    const bar = bars[(new Date(d.day) - bars[0].at) / dayLength];
    if (bar) Object.assign(bar, { charged: bar.charged + +d.charged, subsidy: bar.subsidy + +d.subsidy });
  }
  const top = ceiling(Math.max(...bars.map(b => Math.max(0, b.charged) + Math.max(0, b.subsidy))));
  const part = (tone, amount) => h(`i.${tone}`, { style: { height: percent(Math.max(0, amount), top) } });
  return [plot({ title: "Charges by day", top, format: value => money(value, currency), from: day(bars[0].at), until: day(last) },
    bars.map(b => h("div.bar", { title: `${day(b.at)}: ${money(b.charged, currency)}` }, part("lost", b.subsidy), part("busy", b.charged)))),
  legend(["busy", "Paid by the project"], ["lost", "Paid by the institution"])];
}

function statements(days, p) {
  const months = [...Map.groupBy(days, d => d.month)].sort(([a], [b]) => b.localeCompare(a));
  return table(months,
    ["Month", ([month]) => new Date(month).toLocaleDateString(undefined, { month: "long", year: "numeric", timeZone: "UTC" }), "name"],
    ["Charged", ([, days]) => money(days.reduce((sum, d) => sum + +d.charged, 0), p.currency), "number"],
    ["Statement", ([month]) => action(`${month}.csv`, () => download("statement.csv", { project: p.name, month }, `${p.name}-${month}.csv`)), "number"]);
}

function standing([p, days], me) {
  const members = Object.entries(p.used ?? {}).sort(([, a], [, b]) => b - a), whole = me.admin || p.admins?.includes(me.name) || members.length > 1;
  return [
    card("", h("div.figures", figure("Free", free(p), p.budgeted ? `of ${money(p.funded, p.currency)}` : "charges are only recorded"),
      figure("Held", money(p.held, p.currency), `for ${plural(p.holds, "job")}`), figure("Spent", money(p.paid, p.currency)),
      figure("Institution paid", money(p.subsidy, p.currency), "for attempts lost early")), p.budgeted && [use(p), useLegend()]),
    card(whole ? "Spend by day" : "Your spend by day", spending(days, p.currency)),
    h("div.halves", days.length > 0 && card("Statements", statements(days, p)), members.length > 0 && card("By member",
      table(members, ["Member", ([name]) => name, "name"], ["Spent and held", ([, used]) => money(used, p.currency), "number"]))),
  ];
}

function control({ name, value, editable }) {
  const element = name === "paygo" ? select(name, value, [["", "Each job decides"], "auto", "never"]) : input(name, value);
  return Object.assign(element, { disabled: !editable });
}

export async function project({ me, name }) {
  const path = `projects/${encodeURIComponent(name)}`, settings = await get(`${path}/settings`), set = settings.filter(s => s.value);
  const view = live(() => Promise.all([get(path), get(`${path}/spend`)]), data => standing(data, me), 10);
  const save = changes => call("PATCH", "projects", { changes: [{ name, settings: changes }], exist: true }).then(view.refresh);
  return [heading(name, h("span.aside", link(to("jobs", "", { project: name }), "Its jobs →"))), view,
    card("Members and restrictions", settings.some(s => s.editable) ? editor(save, settings.map(s => field(words(s.name), control(s), s.help)))
      : set.length === 0 ? h("p", "Anybody may use it, with no restriction.")
        : table(set, ["Setting", s => words(s.name), "name"], ["Value", s => s.value, "wide"]))];
}
