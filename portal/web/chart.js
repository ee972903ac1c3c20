// Charts are plain elements placed by percentage, so they fit any window and their text keeps its size.
import { h } from "./ui.js";

export const percent = (part, whole) => `${(100 * part / (whole || 1)).toFixed(1)}%`;
export const legend = (...keys) => h("div.legend", keys.map(([tone, text]) => h("span", h(`i.${tone}`), text)));
export const meter = (whole, ...parts) => h("div.meter", parts.map(([tone, part]) => h(`i.${tone}`, { style: { width: percent(Math.max(0, part), whole) } })));

// ceiling is a round number at or above the value.
export function ceiling(value) {
  const step = 10 ** Math.floor(Math.log10(value || 1));
  return step * [1, 2, 3, 4, 5, 6, 8, 10].find(multiple => multiple * step >= value);
}

export function plot({ title, top, format, from, until }, marks) {
  return h("div.chart", { role: "img", ariaLabel: title },
    h("div.scale", [top, top / 2, 0].map(value => h("span", format(value)))), h("div.plot", marks), h("div.axis", h("span", from), h("span", until)));
}
