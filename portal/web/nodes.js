import { get } from "./api.js";
import { ceiling, legend, percent, plot } from "./chart.js";
import { clock, number, plural } from "./format.js";
import { badge, card, empty, field, filters, h, heading, input, link, live, select, table, to, tone } from "./ui.js";

const mostMarks = 3000, mostRows = 100, worstFirst = ["fail", "unknown", "warn", "ok"];
const reading = r => r.value === null ? "–" : `${number(r.value, 2)} ${r.unit}`;

function chart(metric, all) {
  const results = all.slice(-mostMarks), from = +new Date(results[0].time), length = new Date(results.at(-1).time) - from;
  const top = ceiling(Math.max(...results.map(r => r.value)));
  return card(`${metric}, in ${results[0].unit}`,
    plot({ title: `${metric} over time`, top, format: value => number(value, 2), from: clock(from), until: clock(from + length) },
      results.map(r => h(`i.dot.${tone(r.verdict)}`, {
        title: `${r.node}: ${reading(r)}`, style: { left: length ? percent(new Date(r.time) - from, length) : "50%", bottom: percent(r.value, top) },
      }))), legend(["good", "OK"], ["wait", "Warn"], ["bad", "Fail"]), all.length > mostMarks && h("small", `The latest ${number(mostMarks)} of ${number(all.length)}.`));
}

function results(all, query) {
  if (all.length === 0) return card("", empty("No results in this period.", h("code", "reprise check run"), " checks the idle nodes."));
  const rank = r => worstFirst.indexOf(r.verdict), latest = [...new Map(all.map(r => [`${r.node} ${r.metric}`, r])).values()];
  latest.sort((a, b) => rank(a) - rank(b) || a.node.localeCompare(b.node, undefined, { numeric: true }));
  return [
    h("div.halves", [...Map.groupBy(all.filter(r => r.value !== null), r => r.metric)].map(([metric, results]) => chart(metric, results))),
    card("Latest results, worst first", table(latest.slice(0, mostRows),
      ["Node", r => [link(to("nodes", "", { ...query, node: r.node }), r.node), h("small", r.size)], "name"],
      ["Metric", r => link(to("nodes", "", { ...query, metric: r.metric }), r.metric)],
      ["Verdict", r => badge(r.verdict)], ["Why", r => r.reason, "wide"], ["Value", reading, "number"], ["Checked", r => clock(r.time), "number"]),
    latest.length > mostRows && h("small", `${plural(latest.length - mostRows, "more result")}, none worse than these: name a node or a metric to see them.`)),
  ];
}

export function nodes({ query }) {
  query.days ??= "7";
  const view = live(() => get("health", { ...query, from: new Date(Date.now() - query.days * 86_400_000).toISOString() }), all => results(all, query), 60);
  return [heading("Nodes", filters(query, view.refresh,
    field("Node", input("node", query.node, { placeholder: "Any" })), field("Metric", input("metric", query.metric, { placeholder: "Any" })),
    field("Period", select("days", query.days, [["1", "1 day"], ["7", "7 days"], ["30", "30 days"], ["365", "1 year"]])))), view];
}
