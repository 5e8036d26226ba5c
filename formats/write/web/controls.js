// The switches, the search, the legend and the keys, as both the SVG and the page have them.
import { data, hasSeveral } from "./data.js";
import { cssColour, el, setChildren, swatch } from "./dom.js";
import { percentText } from "./figures.js";
import { Search } from "./search.js";
import { change, isOn, state } from "./state.js";

/** @type {{ name: import("./state.js").StateKey, key: string, title: string, isOffered: unknown }[]} */
const SWITCHES = [
  { name: "app", key: "a", title: "Application only", isOffered: data.stacks.app },
  { name: "native", key: "n", title: "Native frames", isOffered: data.stacks.scripts },
  { name: "endpoints", key: "e", title: "By endpoint", isOffered: hasSeveral("endpoint") },
  { name: "trunk", key: "t", title: "Fold trunk", isOffered: true },
  { name: "inverted", key: "i", title: "Inverted", isOffered: true },
];

/** @param {import("./state.js").StateKey} name */
function flip(name) {
  change({ [name]: isOn(name) ? "0" : "1" });
}

/**
 * The browser must not restore the box after Back, since only the state knows what is right.
 * @param {import("./state.js").StateKey} name
 * @param {...import("./dom.js").Child} label
 */
export function checkbox(name, ...label) {
  const box = el("input", {
    id: name,
    type: "checkbox",
    autocomplete: "off",
    change: () => flip(name),
  });
  return { name, box, element: el("label", {}, box, ...label) };
}

export class Controls {
  switches = SWITCHES.filter((each) => each.isOffered).map(({ name, key, title }) => ({
    key,
    ...checkbox(name, title, el("kbd", {}, key)),
  }));

  /** @type {HTMLInputElement} */
  input = el("input", {
    id: "search",
    type: "text",
    placeholder: "Search names and files ( / )",
    "aria-label": "Search names and files",
    autocomplete: "off",
    spellcheck: "false",
    // Back undoes a whole search, and not each of its letters.
    input: () => change({ search: this.input.value }, !state.search || !this.input.value),
  });
  matched = el("output", { id: "matched" });
  searchElement = el("span", { class: "search" }, this.matched, this.input);
  search = new Search("");

  zoomElement = el("span", { id: "zoom" });
  legend = el(
    "div",
    { class: "legend" },
    ...data.legend.map(([text, colour]) => el("span", {}, swatch(cssColour(colour)), text)),
    data.base && !data.main.isHeap && el("em", {}, "within sampling noise"),
  );

  /** @param {...string} names */
  switchElements(...names) {
    return this.switches.filter(({ name }) => names.includes(name)).map(({ element }) => element);
  }

  /** @param {import("./selection.js").Selection} selection */
  update(selection) {
    for (const { name, box } of this.switches) {
      box.checked = isOn(name);
      box.disabled = (name === "trunk" && isOn("inverted")) || (name === "native" && isOn("app"));
    }
    if (this.input.value !== state.search) this.input.value = state.search;
    if (this.search.pattern !== state.search) this.search = new Search(state.search);

    const share = state.search && percentText(this.search.totalIn(selection), selection.total, 2);
    this.matched.textContent =
      share && `${this.search.isPlainText ? "As text" : "Matched"}: ${share}`;
  }

  /** @param {string[]} names */
  showZoom(names) {
    const reset = el(
      "button",
      { id: "reset", class: "link", click: () => change({ zoom: "" }) },
      "Reset zoom",
      el("kbd", {}, "Esc"),
    );
    const place = el("span", {}, `In ${names.join(", in ")}`);
    setChildren(this.zoomElement, names.length ? [reset, place] : []);
  }

  /**
   * Returns whether the key meant anything.
   * @param {KeyboardEvent} event
   * @param {import("./flame.js").FlameGraph} flame
   */
  press({ key, target, ctrlKey, metaKey, altKey }, flame) {
    const isTyping =
      target instanceof HTMLSelectElement ||
      (target instanceof HTMLInputElement && target.type !== "checkbox");
    const isGraphShown = flame.element.clientWidth > 0;
    const flipped = this.switches.find((each) => each.key === key && !each.box.disabled);

    if ((key === "/" && !isTyping) || (key === "f" && (ctrlKey || metaKey) && isGraphShown)) {
      this.input.focus({ preventScroll: true });
      this.input.select();
    } else if (target === this.input && (key === "Enter" || key === "Escape")) {
      if (key === "Escape") change({ search: "" });
      this.input.blur();
      flame.element.focus({ preventScroll: true });
    } else if (isTyping || ctrlKey || metaKey || altKey) {
      return false;
    } else if (key === "Escape") {
      change(isGraphShown && state.zoom ? { zoom: "" } : { search: "", function: "" });
    } else if (flipped) {
      flip(flipped.name);
    } else {
      // Elsewhere on the page, the arrows scroll and Enter follows a link.
      const isSwitch = this.switches.some(({ box }) => box === target);
      const isForGraph =
        target === flame.element || isSwitch || (!document.body && key !== "Enter");
      return isGraphShown && isForGraph && flame.press(key);
    }
    return true;
  }

  /** @param {import("./flame.js").FlameGraph} flame */
  listenToKeys(flame) {
    addEventListener("keydown", (event) => {
      if (this.press(event, flame)) event.preventDefault();
    });
  }
}

// The program's name, and what the file holds.
export function titleElement() {
  return el(
    "div",
    { class: "title" },
    el("h1", {}, data.program),
    el("span", { id: "totals" }, data.main.totals),
    data.base && el("span", {}, `Base: ${data.base.totals}`),
    data.slice && el("span", { id: "slice" }, data.slice),
  );
}
