// Turns the API's values into words.
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
export const number = (value, digits = 0) => value.toLocaleString(undefined, { maximumFractionDigits: digits });
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = name => name.charAt(0).toUpperCase() + name.slice(1).toLowerCase().replace(/[-_]/g, " ");

// A sum below a cent keeps two figures, so that it does not read as free.
export function money(amount, currency) {
  const value = Number(amount ?? 0), tiny = value !== 0 && Math.abs(value) < 0.01 ? { maximumSignificantDigits: 2 } : {};
  return value.toLocaleString(undefined, { style: "currency", currency, ...tiny });
}

const units = { h: 3600, m: 60, s: 1, ms: 1e-3, µs: 1e-6, ns: 1e-9 };
export const seconds = duration => [...duration.matchAll(/([\d.]+)([a-zµ]+)/g)].reduce((sum, [, n, unit]) => sum + n * units[unit], 0);

export function span(s) {
  if (s < 59.5) return `${number(s, s < 10 ? 1 : 0)} s`;
  const minutes = Math.round(s / 60), hours = Math.floor(minutes / 60);
  if (hours >= 48) return `${number(hours / 24, 1)} days`;
  return [hours && `${hours} h`, minutes % 60 && `${minutes % 60} min`].filter(Boolean).join(" ");
}

export const since = time => Math.max(0, Date.now() - new Date(time)) / 1000;
export const day = time => new Date(time).toLocaleDateString(undefined, { day: "numeric", month: "short", timeZone: "UTC" });

export function clock(time, more) {
  const at = new Date(time), year = at.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return at.toLocaleString(undefined, { year, day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...more });
}
