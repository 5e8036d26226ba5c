// The controls that choose samples, and the line that says what they have left.
import { linkButton } from "./cells.js";
import { checkbox } from "./controls.js";
import { data, hasSeveral } from "./data.js";
import { el, setChildren } from "./dom.js";
import { amountText, countText, percentText, timeText } from "./figures.js";
import { chosenStretch, FILTERS, pageData, sumByFacet } from "./page_data.js";
import { select } from "./selection.js";
import { change, isOn, state } from "./state.js";

// A heap may have many thousands of classes, and a browser is slow to open such a list.
const MOST_OPTIONS = 500;

/** @type {import("./state.js").StateKey[]} */
export const FILTER_KEYS = [...FILTERS.map(({ facet }) => facet), "slower", "from", "to"];

export class Filters {
  everything = select(() => true);

  menus = FILTERS.filter(({ facet }) => hasSeveral(facet)).map(({ facet, title }) => {
    const values = sumByFacet(this.everything, facet).slice(0, MOST_OPTIONS);
    /** @type {HTMLSelectElement} */
    const menu = el(
      "select",
      {
        id: facet,
        "aria-label": title,
        autocomplete: "off",
        change: () => change({ [facet]: menu.value }),
      },
      el("option", { value: "" }, `${title}: all`),
      ...values.map(({ key }) => el("option", { value: key }, key)),
    );
    return { facet, menu };
  });

  idle = checkbox("idle", "Idle time");
  chosen = el("div", { id: "chosen", class: "note", role: "status" });

  elements() {
    return [...this.menus.map(({ menu }) => menu), pageData.skipsIdle && this.idle.element];
  }

  /** @param {import("./page_data.js").Filtered} selection */
  describe({ total, count, idle, samples }) {
    const stretch = chosenStretch();
    const terms = [
      ...FILTERS.filter(({ facet }) => state[facet]).map(({ facet }) => state[facet]),
      state.slower && `requests of ${timeText(Number(state.slower))} or more`,
      stretch && `from ${state.from || 0} s to ${state.to ? `${state.to} s` : "the end"}`,
    ].filter(Boolean);
    const amount = [amountText(total + idle), !idle && countText(count)]
      .filter(Boolean)
      .join(" in ");
    const outcome = samples.length
      ? `${amount}, which is ${percentText(total + idle, this.everything.total)} of ${data.slice ? "the slice" : "the profile"}`
      : "no sample matches";
    const clear = () => change(Object.fromEntries(FILTER_KEYS.map((key) => [key, ""])));
    return [
      terms.length > 0 &&
        el(
          "span",
          {},
          el("b", {}, terms.join(", ")),
          `: ${outcome}${samples.length && pageData.skipsIdle ? " with its idle time" : ""}. `,
          linkButton("clear", clear, "Show all"),
          " ",
        ),
      idle > 0 &&
        `${percentText(idle, total + idle)} slept outside any request. That idle time is left out below.`,
    ];
  }

  /** @param {import("./page_data.js").Filtered} selection */
  update(selection) {
    for (const { facet, menu } of this.menus) {
      const value = state[facet];
      if (![...menu.options].some((option) => option.value === value)) {
        menu.append(el("option", { value }, value));
      }
      menu.value = value;
      menu.classList.toggle("chosen", value !== "");
    }
    this.idle.box.checked = isOn("idle") || !selection.canSkipIdle;
    this.idle.box.disabled = !selection.canSkipIdle;
    setChildren(this.chosen, this.describe(selection));
  }
}
