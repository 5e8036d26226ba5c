// Numbers as `lspy report` prints them.
import { data } from "./data.js";

export const MILLION = 1e6;

const SCALES = new Map([
  ["nanoseconds", { step: 1000, names: ["ns", "us", "ms", "s"] }],
  ["bytes", { step: 1024, names: ["B", "KiB", "MiB", "GiB"] }],
]);

/** @param {number} value */
export function amountText(value, unit = data.main.unit) {
  const scale = SCALES.get(unit);
  if (!scale || !value) return String(unit === "millionths" ? value / MILLION : value);

  let [number, index] = [value, 0];
  for (; Math.round(number) >= scale.step && index + 1 < scale.names.length; index++) {
    number /= scale.step;
  }
  const decimals = !index || number >= 100 ? 0 : number >= 10 ? 1 : 2;
  return `${number.toFixed(decimals)} ${scale.names[index]}`;
}

/** @param {number} ns */
export function timeText(ns) {
  return amountText(ns, "nanoseconds");
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percentText(part, whole, decimals = 1) {
  return `${(whole ? (100 * part) / whole : 0).toFixed(decimals)}%`;
}

/**
 * @param {number} value
 * @param {(size: number) => string} toText
 */
export function signedText(value, toText) {
  return (value < 0 ? "-" : "+") + toText(Math.abs(value));
}

/** @param {number} count */
export function countText(count) {
  if (data.main.isHeap) return `${count} object${count === 1 ? "" : "s"}`;
  return data.main.unit === "nanoseconds" ? `${count} sample${count === 1 ? "" : "s"}` : "";
}
