// The Derive page: a problem of the student's own, its derivation and figure, and a check of their working.

/** @import { Engine } from "./engine.js" */
/** @import { Query, Site } from "./types.js" */

import { bindSubmitShortcut, createButton, createElement } from "./dom.js";
import { createExportCard } from "./export_card.js";
import { createFigureCard } from "./figure_card.js";
import { createQueryForm } from "./query_form.js";
import { createStep } from "./solution_steps.js";
import { loadValue, saveValue } from "./storage.js";
import { createWorkingBox } from "./working_box.js";

const LEVELS = { key: "Main steps", all: "Every step", answer: "Answer only" };

/**
 * @param {Record<string, string>} labels By value.
 * @param {Record<string, string>} attributes
 */
function createSelect(labels, attributes = {}) {
  const choices = Object.entries(labels).map(([value, label]) => createElement("option", { value }, label));
  return createElement("select", attributes, ...choices);
}

/** @param {string} text */
function createPlaceholderCard(text) {
  return createElement("section", { class: "card" }, createElement("p", { class: "muted" }, text));
}

/**
 * @param {Engine} engine
 * @param {Site} site
 * @param {Query} linkedQuery The problem in the address, which is empty unless a link has one.
 */
export function createDerivePage(engine, site, linkedQuery) {
  const form = createQueryForm(site);
  const titles = site.examples.map(({ title }) => [title, title]);
  const exampleSelect = createSelect({ "": "Choose an example…", ...Object.fromEntries(titles) });
  const levelSelect = createSelect(LEVELS, { "aria-label": "Detail" });
  const deriveButton = createButton("Derive", () => deriveResult().then(revealResult), "primary");
  const results = createElement("div", { class: "stack results" });
  const savedQuery = /** @type {Query | null} */ (loadValue("derive:query"));
  let revision = 0;
  form.writeQuery(linkedQuery.model ? linkedQuery : (savedQuery ?? site.examples[0].query));
  exampleSelect.value = linkedQuery.model || savedQuery ? "" : site.examples[0].title;
  const working = createWorkingBox(engine, {
    text: String(loadValue("derive:working") ?? ""),
    getProblem: () => ({ query: form.readQuery(), tolerance: null, macros: null }),
    onInput: (text) => saveValue("derive:working", text),
  });

  /** Records a change of the problem, which outdates the result and the address. */
  function handleEdit() {
    revision += 1;
    saveValue("derive:query", form.readQuery());
    history.replaceState(null, "", "#derive");
    results.classList.add("stale");
    form.clearError();
    working.refresh();
  }

  async function deriveResult() {
    const [requestRevision, query, level] = [++revision, form.readQuery(), levelSelect.value];
    const url = new URL(`#derive?${new URLSearchParams(query)}`, location.href).href;
    form.clearError();
    results.classList.add("stale");
    try {
      const steps = await engine.call("deriveSteps", { query, level, hasModel: true }, results);
      if (requestRevision !== revision || !results.isConnected) return;
      const hadFocus = document.activeElement === levelSelect;
      const header = createElement("div", { class: "card-header" }, createElement("h2", {}, "Derivation"), levelSelect);
      const list = createElement("ol", { class: "steps" }, ...steps.map(createStep));
      results.replaceChildren(
        createElement("section", { class: "card derivation" }, header, list),
        createFigureCard(engine, query),
        createExportCard(engine, query, level, url),
      );
      results.classList.remove("stale");
      if (hadFocus) levelSelect.focus();
      history.replaceState(null, "", url);
    } catch (error) {
      if (requestRevision !== revision) return;
      form.showError(error);
      results.replaceChildren(createPlaceholderCard("There is no result; see the message in the form."));
    }
  }

  /** Scrolls to a new result where it is below the form, as on a phone. */
  function revealResult() {
    const isBelowForm = results.offsetTop > problemCard.offsetTop;
    if (isBelowForm && results.matches(":not(.stale)")) results.scrollIntoView({ behavior: "smooth" });
  }

  form.element.addEventListener("input", () => {
    exampleSelect.value = "";
    handleEdit();
  });
  exampleSelect.addEventListener("change", () => {
    if (!exampleSelect.value) return;
    form.writeQuery(site.examples[exampleSelect.selectedIndex - 1].query);
    handleEdit();
    deriveResult();
  });
  levelSelect.addEventListener("change", deriveResult);
  bindSubmitShortcut(form.element, deriveButton);

  // A saved draft is not derived unasked: it may be the input that never finished, or homework to check first.
  const isDerivedAtOnce = Boolean(linkedQuery.model) || !savedQuery;
  results.append(createPlaceholderCard(isDerivedAtOnce ? "Deriving…" : "Press Derive for the steps and the figure."));
  if (isDerivedAtOnce) deriveResult();

  const problemCard = createElement(
    "section",
    { class: "card problem" },
    createElement("h1", { tabindex: -1 }, "Derive"),
    createElement("label", {}, "Example", exampleSelect),
    form.element,
    createElement("div", { class: "actions" }, deriveButton),
  );
  const checkTitle = createElement("h2", {}, "Check your own working");
  const checkCard = createElement("section", { class: "card" }, checkTitle, working.element);
  return createElement(
    "div",
    { class: "columns derive" },
    createElement("div", { class: "stack" }, problemCard, checkCard),
    results,
  );
}
