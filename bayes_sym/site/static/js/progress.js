// A student's saved state for each problem: its variant, drafts, revealed steps and solved parts.

/** @import { ItemProgress, Problem, ProblemProgress, ProblemView } from "./types.js" */

import { loadValue, saveValue } from "./storage.js";

/**
 * Returns the saved progress. If the problem has been edited since, only the drafts remain.
 * @param {Problem} problem
 * @returns {ProblemProgress}
 */
export function loadProgress({ id, revision }) {
  const saved = /** @type {ProblemProgress | null} */ (loadValue(`problem:${id}`));
  if (saved?.revision === revision) return saved;
  const drafts = Object.entries(saved?.items ?? {}).map(([itemId, { text }]) => [itemId, { text }]);
  return { revision, items: Object.fromEntries(drafts) };
}

/**
 * @param {Problem} problem
 * @param {string} itemId
 * @param {ItemProgress} changes
 */
export function saveItemProgress(problem, itemId, changes) {
  const progress = loadProgress(problem);
  const items = { ...progress.items, [itemId]: { ...progress.items[itemId], ...changes } };
  const isSolved = progress.isSolved || problem.view.items.every(({ id }) => items[id]?.isSolved);
  saveValue(`problem:${problem.id}`, { ...progress, items, isSolved });
}

/**
 * Saves `view` as the current variant of `problem`, with empty drafts.
 * @param {Problem} problem
 * @param {ProblemView} view
 */
export function saveVariant(problem, view) {
  saveValue(`problem:${problem.id}`, { ...loadProgress(problem), view, items: {} });
}
