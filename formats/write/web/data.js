// The profile, as web_data.c has written it.  Long lists are flat arrays of numbers there, and a
// text is its index in `texts`, which is in alphabetical order.

/**
 * @typedef {{ totals: string, unit: string, isHeap: boolean }} Side
 * @typedef {"all" | "scripts" | "app" | "paths"} Variant
 * @typedef {"thread" | "label" | "endpoint" | "pid" | "state" | "countedState" | "wait"
 *   | "activity" | "age" | "class"} Facet
 *
 * @typedef {object} Data
 * @property {string} program
 * @property {Side} main
 * @property {Side | null} base
 * @property {string} slice  what the command line has left out, or ""
 * @property {boolean} absolute
 * @property {boolean} inverted
 * @property {number} comparisons  how many a flame graph makes, for the test of noise
 * @property {Facet[]} roots
 * @property {[string, number][]} legend
 * @property {Record<"root" | "grew" | "shrank" | "same", number>} colours
 * @property {string[]} texts
 * @property {number[]} functions
 * @property {number[]} frames
 * @property {Partial<Record<Facet, number[]>>} facets  the value of each set of labels
 * @property {number[]} samples  those of the profile, and then those of the base
 * @property {number} mainSamples
 * @property {Partial<Record<Variant, number[]>>} stacks
 */

/** @type {Data} */
export const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
export const texts = data.texts;

const KINDS = ["native", "lua", "ruby", "marker"];

/**
 * @template Row
 * @param {number[]} numbers
 * @param {number} width
 * @param {(row: number[]) => Row} read
 */
function readRows(numbers, width, read) {
  return Array.from({ length: numbers.length / width }, (_, row) =>
    read(numbers.slice(row * width, (row + 1) * width)),
  );
}

export const functions = readRows(data.functions, 9, (row) => {
  const [name, file, longName, longFile, pack, binary] = row.slice(0, 6).map((id) => texts[id]);
  const [kind, own, splitsByFile] = row.slice(6);
  return {
    // What tells its row in a table from others.
    key: splitsByFile && file ? `${name}  ${file}` : name,
    nameId: row[0],
    name,
    file,
    longName,
    longFile,
    pack,
    binary,
    kind: KINDS[kind],
    own,
  };
});

/** @typedef {(typeof functions)[number]} Func */

// A frame is a function at one of its lines.
export const frameList = readRows(data.frames, 4, ([func, line, colour, compiled]) => ({
  func: functions[func],
  line,
  colour,
  compiled,
}));
export const nameOfFrame = Int32Array.from(frameList, (frame) => frame.func.nameId);

export const sampleCount = data.samples.length / 3;

/** @param {number} column */
function sampleColumn(column) {
  return new Float64Array(sampleCount).map((_, sample) => data.samples[3 * sample + column]);
}

export const sampleCounts = sampleColumn(0);
export const sampleAmounts = sampleColumn(1);

/**
 * Makes `compute` run only once for each key.
 * @template Key, Value
 * @param {(key: Key) => Value} compute
 * @returns {(key: Key) => Value}
 */
export function remembered(compute) {
  const known = new Map();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key);
  };
}

// The text of each sample's value.
export const valuesOf = remembered((/** @type {Facet} */ facet) => {
  const ofLabels = data.facets[facet] ?? [];
  return new Int32Array(sampleCount).map(
    (_, sample) => ofLabels[data.samples[3 * sample + 2]] ?? -1,
  );
});

/** @param {Facet} facet */
export function hasSeveral(facet) {
  const values = data.facets[facet] ?? [];
  return values.some((value) => value !== values[0]);
}

/**
 * A sample's frames lie in `frames` from its start up to the next one's, root first.
 * @typedef {{ frames: Uint16Array | Int32Array, starts: Int32Array }} Stacks
 */

// In the file, a stack is: how many samples back one began alike, how many frames they share, how
// many follow, and then those.
export const stacksOf = remembered((/** @type {Variant} */ variant) => {
  const packed = data.stacks[variant] ?? [];
  const starts = new Int32Array(sampleCount + 1);
  for (let sample = 0, at = 0; sample < sampleCount; sample++) {
    starts[sample + 1] = starts[sample] + packed[at + 1] + packed[at + 2];
    at += 3 + packed[at + 2];
  }

  // Walking the stacks mostly waits for memory, so they are kept small.
  const frames = new (frameList.length <= 2 ** 16 ? Uint16Array : Int32Array)(starts[sampleCount]);
  for (let sample = 0, at = 0; sample < sampleCount; sample++) {
    const donor = starts[sample - packed[at]];
    const shared = packed[at + 1];
    frames.copyWithin(starts[sample], donor, donor + shared);
    at += 3;
    for (let place = starts[sample] + shared; place < starts[sample + 1]; place++) {
      frames[place] = packed[at++];
    }
  }
  return /** @type {Stacks} */ ({ frames, starts });
});
