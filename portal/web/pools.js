import { get } from "./api.js";
import { meter } from "./chart.js";
import { clock, number, plural, seconds, span, words } from "./format.js";
import { badge, card, empty, h, heading, live, table } from "./ui.js";

function capacity({ limits, load: { nodes = 0 } }) {
  const binding = limits?.reduce((lowest, limit) => limit.nodes < lowest.nodes ? limit : lowest);
  return h("div", `${plural(nodes, "node")} in use`, binding && [`, room for ${number(binding.nodes)}`, meter(nodes + binding.nodes, ["busy", nodes])],
    h("small", binding ? `Bound by ${words(binding.name).toLowerCase()}` : "No limit is known"));
}

export function pools() {
  return [heading("Pools"), live(() => get("pools"), pools => card("", pools.length === 0
    ? empty("No pool has been used yet.", "A partition appears here with its first job.")
    : table(pools,
      ["Partition", p => p.partition, "name"],
      ["State", p => h("span", badge(p.state), p.next_probe && h("small", `until ${clock(p.next_probe)}`))],
      ["Capacity", capacity, "wide"],
      ["Running", p => number(p.load.running ?? 0), "number"],
      ["Waiting", p => number(p.load.waiting ?? 0), "number"],
      ["Usual wait", p => p.usual_wait ? span(seconds(p.usual_wait)) : "–", "number"],
      ["Eviction rate", p => p.mean_life ? `one in ${span(seconds(p.mean_life))}` : "–", "number"])), 5)];
}
