import { call, get } from "./api.js";
import { clock, sentence, span } from "./format.js";
import { action, card, empty, h, heading, live, table } from "./ui.js";

const mostShortages = 50;
const causes = {
  capacity: "Azure had no capacity", "not-offered": "The size is not offered there", quota: "Over the vCPU quota",
  "spot-quota": "Over the spot quota", configuration: "The node array is misconfigured",
};

function shortages(pools) {
  const all = pools.flatMap(p => (p.history ?? []).map(s => ({ ...s, partition: p.partition }))).sort((a, b) => new Date(b.last) - new Date(a.last));
  return card("Failed scale requests", all.length === 0 ? empty("None has failed.", "A spell in which a pool’s nodes do not boot is listed here, with its cause.")
    : [table(all.slice(0, mostShortages), ["Partition", s => s.partition, "name"], ["Cause", s => causes[s.kind] ?? "Nodes did not boot, and no cause was given", "wide"],
      ["First failure", s => clock(s.from), "number"], ["Last failure", s => clock(s.last), "number"],
      ["Lasted", s => s.until ? span((new Date(s.until) - new Date(s.from)) / 1000) : h("span.badge.bad", "Not over"), "number"]),
    all.length > mostShortages && h("small", "For earlier ones, see ", h("code", "reprise pools --json"), ".")]);
}

export function faults() {
  const letters = live(() => get("dead-letters"), all => card("Dead letters", all.length === 0
    ? empty("There are none.", "An event that cannot be handled waits here until you replay it.")
    : table(all, ["Event", l => [l.subject, h("small", clock(l.time))], "name"],
      ["Why", l => [sentence(l.reason), h("details", h("summary", "Its content"), h("pre", l.body))], "wide"],
      ["", l => action("Replay", () => call("POST", `dead-letters/${l.id}/replay`).then(letters.refresh)), "number"])), 15);
  return [heading("Faults"), letters, live(() => get("pools"), shortages, 15)];
}
