// What page.c adds to the data, and the choice of samples that the page's filters make.
import { data, sampleCount, texts, valuesOf } from "./data.js";
import { isOfBase, select } from "./selection.js";
import { isOn, state } from "./state.js";

/**
 * Times are in nanoseconds.
 * @typedef {object} Endpoint
 * @property {string} name
 * @property {string} count
 * @property {{ text: string, ns: number, isBound: boolean }[]} percentiles
 * @property {[from: number, to: number, requests: number][]} bars
 * @property {number} floor  below which sampling cannot tell durations apart
 * @property {number} slow  the number of slow requests
 * @property {number} slowFrom
 * @property {number} examined
 * @property {{ text: string, extra: number, requests: number }[]} slowLines
 *
 * As `lspy report --per-request -j` prints it.
 * @typedef {object} EndpointChange
 * @property {string} name
 * @property {number | null} mean
 * @property {number | null} base_mean
 * @property {number | null} change
 * @property {boolean} significant
 * @property {{ name: string, file: string | null, line: number | null, change: number }[]} where
 *
 * @typedef {object} PageData
 * @property {string} run  lines of text
 * @property {string} label  that of --by, or ""
 * @property {boolean} sortByTotal
 * @property {boolean} skipsIdle
 * @property {Endpoint[]} endpoints
 * @property {Endpoint[]} baseEndpoints
 * @property {{ endpoints: EndpointChange[] } | null} changes
 * @property {{ start: number, length: number, lasts: boolean, isWhole: boolean } | null} timeline
 * @property {number[]} moments  each a sample, the time since the last moment, a count and an amount
 */

export const pageData = /** @type {PageData} */ (/** @type {unknown} */ (data));

export const NS_PER_SECOND = 1e9;

/** @type {{ facet: "endpoint" | "thread" | "pid" | "state" | "wait" | "class", title: string }[]} */
export const FILTERS = [
  { facet: "endpoint", title: "Endpoint" },
  { facet: "pid", title: "Process" },
  { facet: "thread", title: "Thread" },
  { facet: "state", title: "VM state" },
  { facet: "wait", title: "Waiting" },
  { facet: "class", title: "Class" },
];

/**
 * Times count from the start of the profile.
 * @param {(sample: number, time: number, count: number, amount: number) => void} visit
 */
export function forEachMoment(visit) {
  const { moments } = pageData;
  for (let at = 0, time = 0; at < moments.length; at += 4) {
    time += moments[at + 1];
    visit(moments[at], time, moments[at + 2], moments[at + 3]);
  }
}

// In nanoseconds; null for all of the profile.
export function chosenStretch() {
  const [from, to] = [state.from, state.to].map(
    (text) => Math.round(Number(text) * NS_PER_SECOND) || 0,
  );
  return pageData.timeline && (from || to) ? { from, to: to || Infinity } : null;
}

/**
 * Each sample's values between two times.  This is cut() of formats/timeline.c.
 * @param {{ from: number, to: number }} stretch
 */
function valuesWithin({ from, to }) {
  const [amounts, counts] = [new Float64Array(sampleCount), new Float64Array(sampleCount)];
  forEachMoment((sample, time, count, amount) => {
    if (pageData.timeline?.lasts && amount) {
      const start = Math.max(from - time, 0);
      const end = Math.min(to - time, amount);
      if (start >= end) return;
      amounts[sample] += end - start;
      counts[sample] += Math.floor(count * (end / amount)) - Math.floor(count * (start / amount));
    } else if (from <= time && time < to) {
      amounts[sample] += amount;
      counts[sample] += count;
    }
  });
  return [amounts, counts];
}

/**
 * Whether the filters on labels keep a sample.
 * @param {string} [ignored]  a facet whose filter is left out
 */
export function labelTest(ignored) {
  const tests = FILTERS.filter(
    ({ facet }) => state[facet] && data.facets[facet] && facet !== ignored,
  ).map(({ facet }) => {
    const values = valuesOf(facet);
    const wanted = texts.indexOf(state[facet]);
    return (/** @type {number} */ sample) => values[sample] === wanted;
  });
  if (state.slower) {
    const ages = valuesOf("age");
    tests.push((sample) => Number(texts[ages[sample]]) >= Number(state.slower));
  }
  return (/** @type {number} */ sample) => tests.every((test) => test(sample));
}

/** @param {string} name */
export function activityTest(name) {
  const activities = valuesOf("activity");
  const wanted = data.facets.activity ? texts.indexOf(name) : -1;
  return (/** @type {number} */ sample) => wanted >= 0 && activities[sample] === wanted;
}

/**
 * The samples that the filters leave.  As in the summary of `lspy report`, what sleeps outside any
 * request is left out unless a label is asked about; `idle` is how much that is.
 * @param {string} [ignored]  as for labelTest()
 */
export function selectFiltered(ignored) {
  const stretch = chosenStretch();
  const chosen = select(labelTest(ignored), ...(stretch ? valuesWithin(stretch) : []));
  const isSpecific = FILTERS.some(({ facet }) => state[facet] && facet !== ignored);
  const canSkipIdle =
    pageData.skipsIdle && !isSpecific && chosen.samples.some(activityTest("request"));
  if (!canSkipIdle || isOn("idle")) return { ...chosen, canSkipIdle, idle: 0 };

  const [isKept, isIdle] = [labelTest(ignored), activityTest("idle")];
  const busy = select((sample) => isKept(sample) && !isIdle(sample), chosen.amounts, chosen.counts);
  return { ...busy, canSkipIdle, idle: chosen.total - busy.total };
}

/** @typedef {ReturnType<typeof selectFiltered>} Filtered */

/**
 * The totals of the profile and of the base for each key, the largest first.
 * @template Key
 * @param {import("./selection.js").Selection} selection
 * @param {(sample: number) => Key} keyOf
 */
export function sumBy(selection, keyOf) {
  /** @type {Map<Key, { key: Key, total: number, base: number }>} */
  const groups = new Map();
  for (const sample of selection.samples) {
    const key = keyOf(sample);
    const group = groups.get(key) ?? { key, total: 0, base: 0 };
    groups.set(key, group);
    if (isOfBase(sample)) group.base += selection.amounts[sample];
    else group.total += selection.amounts[sample];
  }
  return [...groups.values()].sort((a, b) => b.total - a.total);
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {import("./data.js").Facet} facet
 */
export function sumByFacet(selection, facet) {
  const values = valuesOf(facet);
  return sumBy(selection, (sample) => texts[values[sample]]);
}
