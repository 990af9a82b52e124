// The Practice page: the list of a sheet's problems, and one problem with its parts.

/** @import { Engine } from "./engine.js" */
/** @import { Item, Problem, ProblemView } from "./types.js" */

import { createButton, createElement, createErrorNotice } from "./dom.js";
import { loadProgress, saveItemProgress, saveVariant } from "./progress.js";
import { createSolutionSteps } from "./solution_steps.js";
import { typesetHtml } from "./typeset.js";
import { createWorkingBox } from "./working_box.js";

/** @param {Problem} problem */
function getProblemUrl(problem) {
  return `#practice?${new URLSearchParams({ problem: problem.id })}`;
}

/**
 * @param {Problem} problem
 * @param {boolean} isCurrent
 */
function createProblemLink(problem, isCurrent) {
  const { isSolved, items, view = problem.view } = loadProgress(problem);
  const state = isSolved ? "solved" : Object.values(items).some(({ text }) => text) ? "started" : "not started";
  const badgeAttributes = { class: `badge ${state.replace(" ", "-")}`, role: "img", "aria-label": state };
  return createElement(
    "a",
    { href: getProblemUrl(problem), ...(isCurrent && { "aria-current": "page" }) },
    createElement("span", badgeAttributes, isSolved ? "✓" : String(problem.number)),
    createElement("span", { class: "problem-title" }, view.title || `Problem ${problem.number}`),
  );
}

/**
 * @param {Problem[]} problems
 * @param {Problem} currentProblem
 */
function createListEntries(problems, currentProblem) {
  const solvedCount = problems.filter((problem) => loadProgress(problem).isSolved).length;
  const entries = problems.flatMap((problem, index) => {
    const link = createProblemLink(problem, problem === currentProblem);
    const startsSection = problem.section && problem.section !== problems[index - 1]?.section;
    return startsSection ? [createElement("p", { class: "eyebrow" }, problem.section), link] : [link];
  });
  return [createElement("div", { class: "muted" }, `${solvedCount} of ${problems.length} solved`), ...entries];
}

/**
 * @param {Engine} engine
 * @param {Problem} problem
 * @param {Item} item
 * @param {() => void} onProgress
 */
function createItemCard(engine, problem, item, onProgress) {
  const { query, tolerance } = item;
  const { style, macros } = problem.source;
  const saved = loadProgress(problem).items[item.id] ?? {};
  const solvedLabel = createElement("span", { class: "solved-label" }, saved.isSolved && "✓ Solved");
  const title = [item.label && `Part (${item.label})`, item.title].filter(Boolean).join(": ") || "Answer";
  const points = `${Number(item.points.toFixed(2))} point${item.points === 1 ? "" : "s"}`;
  const working = createWorkingBox(engine, {
    text: saved.text ?? "",
    getProblem: () => ({ query, tolerance, macros }),
    onInput(text) {
      saveItemProgress(problem, item.id, { text });
      onProgress();
    },
    onSolved() {
      saveItemProgress(problem, item.id, { isSolved: true });
      solvedLabel.textContent = "✓ Solved";
      onProgress();
    },
  });
  const solution = createSolutionSteps(
    () => engine.call("deriveSteps", { query, style, level: "key", hasModel: !item.isModelShown }),
    saved.revealedStepCount ?? 0,
    (revealedStepCount) => saveItemProgress(problem, item.id, { revealedStepCount }),
  );
  const header = createElement(
    "div",
    { class: "card-header" },
    createElement("h2", {}, title),
    createElement("span", { class: "muted" }, points, solvedLabel),
  );
  return createElement("section", { class: "card item" }, header, typesetHtml(item.html), working.element, solution);
}

/**
 * @param {Engine} engine
 * @param {Problem} problem
 * @param {() => void} onProgress
 */
function createProblemCards(engine, problem, onProgress) {
  const cards = createElement("div", { class: "stack" });
  const notice = createElement("div");
  const variantButton = createButton("New variant", drawVariant);
  let view = loadProgress(problem).view ?? problem.view;

  async function drawVariant() {
    try {
      view = await engine.call("drawVariant", { source: problem.source, startIndex: (view.drawIndex ?? 0) + 1 });
    } catch (error) {
      notice.replaceChildren(createErrorNotice(error));
      return;
    }
    saveVariant(problem, view);
    notice.replaceChildren();
    showView(view);
    variantButton.focus();
    onProgress();
  }

  /** @param {ProblemView} view */
  function showView({ title, html, items, drawIndex }) {
    const number = `Problem ${problem.number}`;
    const heading = createElement(
      "div",
      {},
      title && createElement("p", { class: "eyebrow" }, number),
      createElement("h1", { tabindex: -1 }, title || number),
    );
    const header = createElement("div", { class: "card-header" }, heading, drawIndex !== null && variantButton);
    cards.replaceChildren(
      createElement("section", { class: "card statement" }, header, notice, typesetHtml(html)),
      ...items.map((item) => createItemCard(engine, problem, item, onProgress)),
    );
  }

  showView(view);
  return cards;
}

/**
 * @param {Engine} engine
 * @param {Problem[]} problems
 * @param {string | null} problemId The first problem is shown if none has this id.
 */
export function createPracticePage(engine, problems, problemId) {
  const problem = problems.find(({ id }) => id === problemId) ?? problems[0];
  const list = createElement("nav", { class: "problem-list", "aria-label": "Problems" });
  const updateList = () => list.replaceChildren(...createListEntries(problems, problem));
  const links = ["← Previous problem", "Next problem →"].map((label, index) => {
    const neighbor = problems[problems.indexOf(problem) + 2 * index - 1];
    return neighbor ? createElement("a", { href: getProblemUrl(neighbor) }, label) : createElement("span");
  });
  updateList();
  const pager = createElement("nav", { class: "pager", "aria-label": "Previous and next" }, ...links);
  const content = createElement("div", { class: "stack" }, createProblemCards(engine, problem, updateList), pager);
  return createElement("div", { class: "columns" }, list, content);
}
