// Numbers and times as people read them.

/** @typedef {{dollars: number, isPartial: boolean}} Cost */

/** @param {number} value */
export function count(value) {
  if (value > 0 && value < 0.05) return "<0.1";
  return value.toLocaleString("en-US", { maximumFractionDigits: value < 10 ? 1 : 0 });
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * In its two largest units.
 * @param {number} seconds
 */
export function span(seconds) {
  if (seconds < 10) return `${Number(Math.max(seconds, 0).toFixed(1))}s`;
  const whole = Math.round(seconds);
  const parts = [whole / 86400, (whole / 3600) % 24, (whole / 60) % 60, whole % 60].map(Math.floor);
  const first = parts.findIndex(Boolean);
  return parts.flatMap((part, index) => (part && index <= first + 1 ? [part + "dhms".charAt(index)] : [])).join(" ");
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  return `${count(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} amount */
export function dollars(amount) {
  if (amount > 0 && amount < 0.005) return "<$0.01";
  return amount.toLocaleString("en-US", { style: "currency", currency: "USD" });
}

/**
 * A plus marks an amount that leaves out machines with no price.
 * @param {Cost} amount
 */
export function cost(amount) {
  if (amount.isPartial && amount.dollars === 0) return "No price";
  return dollars(amount.dollars) + (amount.isPartial ? "+" : "");
}

/**
 * With its date, unless that is today.
 * @param {number} at
 * @param {number} now
 * @param {boolean} [withSeconds]
 */
export function moment(at, now, withSeconds = true) {
  const date = new Date(at);
  const time = date.toLocaleTimeString("en-GB", { timeStyle: withSeconds ? "medium" : "short" });
  return date.toDateString() === new Date(now).toDateString() ? time : `${day(at)}, ${time}`;
}

/** @param {number} at */
export function day(at) {
  return new Date(at).toLocaleDateString("en-GB", { day: "numeric", month: "short" });
}

/**
 * `OUT_OF_MEMORY` as `Out of memory`.
 * @param {string} word
 */
export function title(word) {
  return word.charAt(0).toUpperCase() + word.slice(1).toLowerCase().replaceAll("_", " ");
}

/** @param {string} text */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
}
