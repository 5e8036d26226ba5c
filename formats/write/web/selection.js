// A choice of samples, with their values.
import { data, sampleAmounts, sampleCounts } from "./data.js";

/**
 * @typedef {object} Selection
 * @property {Int32Array} samples  in ascending order
 * @property {Float64Array} amounts  by sample; a stretch of time may have only a part of each
 * @property {Float64Array} counts
 * @property {number} total  of the profile's samples
 * @property {number} count
 * @property {number} base  the total of the base's
 */

/** @param {number} sample */
export function isOfBase(sample) {
  return sample >= data.mainSamples;
}

/**
 * @param {(sample: number) => boolean} isChosen
 * @param {Float64Array} amounts
 * @param {Float64Array} counts
 * @returns {Selection}
 */
export function select(isChosen, amounts = sampleAmounts, counts = sampleCounts) {
  const samples = new Int32Array(amounts.length);
  let [chosen, total, count, base] = [0, 0, 0, 0];
  for (let sample = 0; sample < amounts.length; sample++) {
    if (!(amounts[sample] || counts[sample]) || !isChosen(sample)) continue;
    samples[chosen++] = sample;
    if (isOfBase(sample)) {
      base += amounts[sample];
    } else {
      total += amounts[sample];
      count += counts[sample];
    }
  }
  return { samples: samples.subarray(0, chosen), amounts, counts, total, count, base };
}
