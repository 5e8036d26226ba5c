// Searching by the rules of --focus, which formats/slice/patterns.c has.
import { frameList, functions, stacksOf } from "./data.js";
import { isOfBase } from "./selection.js";

const POSIX_CLASSES = new Map(
  Object.entries({
    alpha: "A-Za-z",
    digit: "0-9",
    alnum: "A-Za-z0-9",
    upper: "A-Z",
    lower: "a-z",
    xdigit: "0-9A-Fa-f",
    space: " \\t-\\r",
    blank: " \\t",
    punct: "!-/:-@\\[-`{-~",
    graph: "!-~",
    print: " -~",
    cntrl: "\\0-\\x1f\\x7f",
  }),
);

// What GNU's regcomp() makes of a character after a backslash, where that is not the character.
const ESCAPES = new Map(
  Object.entries({ "<": "\\b(?=\\w)", ">": "\\b(?!\\w)", "`": "^", "'": "$" }),
);

// A bracket expression, an escape, repetitions in a row, or any other character.
const TOKEN = /\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\\.|(?:[*+?]|\{\d*,?\d*\})+|./gs;

// As a regular expression, "[gc]" would match every name that has a g or a c.
const MARKER_NAME = /^\[[a-z :]{2,}\]$/;

/** @param {string} token */
function translateBrackets(token) {
  const members = token.slice(1, -1).replace(/\[:(\w+):\]|[\\[\]]/g, (part, name) => {
    if (!name) return `\\${part}`;
    if (!POSIX_CLASSES.has(name)) throw new SyntaxError(name);
    return POSIX_CLASSES.get(name) ?? "";
  });
  if (members === "" || members === "^") throw new SyntaxError(token);
  return `[${members}]`;
}

/** @param {string} token */
function translateEscape(token) {
  const character = token[1];
  if (/[wWsSbB1-9]/.test(character)) return token;
  return ESCAPES.get(character) ?? (/\w/.test(character) ? character : token);
}

/**
 * A POSIX extended regular expression in JavaScript's dialect.  It throws if `pattern` is none.
 * @param {string} pattern
 */
function compilePosix(pattern) {
  /** @type {string[]} */
  const groups = [];
  let [before, atom] = ["", ""];
  for (const token of pattern.match(TOKEN) ?? []) {
    if (/^[*+?{]/.test(token)) {
      if (!atom || token === "{") throw new SyntaxError(token);
      // In JavaScript, "+?" is one lazy repetition and "{,3}" is plain text.
      for (const repetition of token.match(/\{.*?\}|./g) ?? []) {
        atom = `(?:${atom})${repetition.replace("{,", "{0,")}`;
      }
      continue;
    }
    before += atom;
    atom = "";
    if (token === "(") {
      groups.push(before);
      before = "";
    } else if (token === ")" && groups.length) {
      atom = `(${before})`;
      before = groups.pop() ?? "";
    } else if ("|^$".includes(token)) {
      before += token;
    } else if (token.length > 1) {
      atom = token[0] === "[" ? translateBrackets(token) : translateEscape(token);
    } else if ("[\\".includes(token)) {
      throw new SyntaxError(token);
    } else {
      atom = token === ")" ? "\\)" : token;
    }
  }
  if (groups.length) throw new SyntaxError("(");
  return new RegExp(before + atom, "s");
}

export class Search {
  /** @param {string} pattern  "" matches nothing */
  constructor(pattern) {
    this.pattern = pattern;
    this.isPlainText = false;

    /** @type {RegExp | null} */
    this.expression = null;
    try {
      if (pattern && !MARKER_NAME.test(pattern)) this.expression = compilePosix(pattern);
    } catch {
      // --focus would refuse it, but here it may be half of a name such as "sum (a.lua:2)".
      this.isPlainText = true;
    }
    this.functions = new Set(
      functions.filter((func) =>
        [func.name, func.file, func.longName, func.longFile].some((text) => this.matches(text)),
      ),
    );
  }

  /** @param {string} text */
  matches(text) {
    if (text === "") return false;
    if (this.isPlainText) return text.includes(this.pattern);
    return text === this.pattern || Boolean(this.expression?.test(text));
  }

  /**
   * The total that --focus would leave.  It too looks at a stack before any frames are hidden.
   * @param {import("./selection.js").Selection} selection
   */
  totalIn(selection) {
    const { frames, starts } = stacksOf("all");
    const matches = Uint8Array.from(frameList, (frame) => Number(this.functions.has(frame.func)));
    let total = 0;
    for (const sample of selection.samples) {
      const end = starts[sample + 1];
      let place = starts[sample];
      while (place < end && !matches[frames[place]]) place++;
      if (place < end && !isOfBase(sample)) total += selection.amounts[sample];
    }
    return total;
  }
}
