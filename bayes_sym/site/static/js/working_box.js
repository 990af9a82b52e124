// A box for a student's working: the live preview of how it is read, then its marked rows and the verdict.

/** @import { Engine } from "./engine.js" */
/** @import { CheckOptions, Row, Verdict } from "./types.js" */

import {
  bindSubmitShortcut,
  createButton,
  createElement,
  createErrorNotice,
  createHelp,
  FORMULA_ATTRIBUTES,
} from "./dom.js";
import { typesetHtml } from "./typeset.js";

const PREVIEW_DELAY_MILLISECONDS = 350;
const MARKS = {
  right: { symbol: "✓", label: "right" },
  wrong: { symbol: "✗", label: "wrong" },
  carried: { symbol: "↳", label: "follows from an earlier error" },
  unchecked: { symbol: "?", label: "not checked" },
};
const HEADLINES = { correct: "Correct", incorrect: "Not yet", unreadable: "Cannot be read", undecided: "Not decided" };
const NOTATION_EXAMPLES = {
  Formula: "(1 + k)/sqrt(2*pi) or \\frac{1}{\\theta}",
  Sample: "sum(x), mean(x), max(x), x[i]",
  Kernel: "p(theta | x) propto exp(-k*theta)",
  Distribution: "theta | x ~ Gamma(k, rate=2)",
  Steps: "E[theta | x] = (2 + 2)/(3 + 3)\n= 2/3",
  Decimal: "0.667 (three significant digits)",
};

/**
 * @param {Row} row
 * @param {number} index
 */
function createRow({ html, mark, note }, index) {
  return createElement(
    "li",
    { class: mark ?? "" },
    createElement("span", { class: "row-number" }, String(index + 1)),
    mark
      ? createElement("span", { class: "row-mark", role: "img", "aria-label": MARKS[mark].label }, MARKS[mark].symbol)
      : createElement("span"),
    createElement("div", { class: "row-formula" }, typesetHtml(html, true)),
    note && createElement("span", { class: "row-note" }, note),
  );
}

/** @param {Row[]} rows */
function createRows(rows) {
  const title = createElement("p", { class: "eyebrow" }, "Read as");
  return rows.length ? [title, createElement("ol", { class: "rows" }, ...rows.map(createRow))] : [];
}

/** @param {Verdict} verdict */
function createVerdictNotice({ status, line, feedback, excerpt }) {
  const headline = createElement("strong", {}, `${HEADLINES[status]}${line ? `: look at line ${line}` : ""}. `);
  return createElement(
    "div",
    { class: `notice ${status}` },
    headline,
    feedback,
    excerpt && createElement("pre", {}, excerpt),
  );
}

/**
 * @param {Engine} engine
 * @param {object} options
 * @param {string} options.text The draft.
 * @param {() => CheckOptions} options.getProblem
 * @param {(text: string) => void} options.onInput
 * @param {() => void} [options.onSolved]
 */
export function createWorkingBox(engine, { text, getProblem, onInput, onSolved }) {
  const placeholder = "One step to a line, in plain text or LaTeX";
  const field = createElement("textarea", { rows: 3, placeholder, ...FORMULA_ATTRIBUTES });
  const reading = createElement("div", { class: "reading" });
  const outcome = createElement("div", { class: "verdict", "aria-live": "polite" });
  const checkButton = createButton("Check", () => checkWorking(true), "primary");
  const explainButton = createButton("Compare with the answer", () => checkWorking(false));
  const shortcut = createElement("span", { class: "muted shortcut" }, "Ctrl+Enter to check");
  let timerId = 0;
  /** Counts edits and checks, so that the response to an earlier one is discarded. */
  let revision = 0;

  async function previewWorking() {
    const requestRevision = revision;
    const preview = await engine
      .call("previewWorking", { ...getProblem(), text: field.value }, field)
      .catch(() => ({ rows: [], message: "" })); // a check reports the error
    if (requestRevision !== revision) return;
    const message = field.value.trim() && preview.message;
    reading.replaceChildren(...createRows(preview.rows), message && createElement("p", { class: "muted" }, message));
    reading.classList.remove("stale");
  }

  /** @param {boolean} hint */
  async function checkWorking(hint) {
    clearTimeout(timerId);
    const requestRevision = ++revision;
    try {
      const verdict = await engine.call("checkWorking", { ...getProblem(), text: field.value, hint }, field);
      if (requestRevision !== revision) return;
      reading.replaceChildren(...createRows(verdict.rows));
      reading.classList.remove("stale");
      outcome.replaceChildren(createVerdictNotice(verdict));
      if (document.activeElement === explainButton) checkButton.focus();
      explainButton.hidden = !(hint && verdict.status === "incorrect");
      if (verdict.status === "correct") onSolved?.();
    } catch (error) {
      if (requestRevision === revision) outcome.replaceChildren(createErrorNotice(error));
    }
  }

  /** Discards the verdict and schedules a preview, after a change of the text or the problem. */
  function refresh() {
    revision += 1;
    clearTimeout(timerId);
    outcome.replaceChildren();
    explainButton.hidden = true;
    reading.classList.add("stale");
    if (field.value.trim()) timerId = window.setTimeout(previewWorking, PREVIEW_DELAY_MILLISECONDS);
    else reading.replaceChildren();
  }

  field.value = text;
  field.addEventListener("input", () => {
    onInput(field.value);
    refresh();
  });
  // An empty preview solves the problem while the student types.
  field.addEventListener("focus", () => field.value || previewWorking(), { once: true });
  bindSubmitShortcut(field, checkButton);
  refresh();
  const element = createElement(
    "div",
    {},
    createElement("label", {}, "Your working", field),
    reading,
    outcome,
    createElement("div", { class: "actions" }, checkButton, explainButton, shortcut),
    createHelp("How to type it", NOTATION_EXAMPLES),
  );
  return { element, refresh };
}
