import { get } from "./api.js";
import { meter } from "./chart.js";
import { money, number, seconds, span, words } from "./format.js";
import { card, field, figure, filters, h, heading, input, live, select, table } from "./ui.js";

function forecast({ attempt, options }) {
  const cost = amount => money(amount, attempt.currency), likely = draw => o => o.hopeless ? "–" : draw(o);
  const dearest = Math.max(...options.map(o => o.project_cost));
  return [
    card("", h("div.figures", figure("With no eviction", cost(attempt.cost), options.some(o => o.provisional) && "at built-in prices"),
      figure("One node-hour", cost(attempt.hourly), attempt.vm.replace("Standard_", "")))),
    card("What to expect, evictions included", table(options,
      ["Partition", o => [o.partition, h("small", words(o.role))], "name"],
      ["", o => o.hopeless ? "It would hardly ever finish here: save more often." : meter(dearest, ["busy", o.project_cost]), "wide"],
      ["Project pays", likely(o => h("b", cost(o.project_cost))), "number"],
      ["Total cost", likely(o => cost(o.expected_cost)), "number"],
      ["Evictions", likely(o => number(o.evictions, 1)), "number"],
      ["Done in", likely(o => span(seconds(o.elapsed))), "number"]),
    h("small", "These are means, with evictions at random and no wait in the queue.")),
  ];
}

export function estimate({ me, query: given }) {
  const usual = me.partitions.find(name => name === "spot-hbv3-120") ?? me.partitions[0];
  const query = { partition: usual, nodes: "1", time: "12h", node_life: "24h", ...given };
  const result = live(() => get("estimate", query), forecast, 0);
  return [heading("What would it cost?"), card("", filters(query, result.refresh,
    field("Partition", select("partition", query.partition, me.partitions)),
    field("Nodes", input("nodes", query.nodes, { type: "number", min: 1 })),
    field("Run time", input("time", query.time, { placeholder: "12h or 12:00:00" })),
    field("Checkpoint every", input("checkpoint_every", query.checkpoint_every, { placeholder: "never" })),
    field("A spot node lasts", input("node_life", query.node_life)))), result];
}
