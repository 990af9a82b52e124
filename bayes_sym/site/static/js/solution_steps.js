// A worked solution that is revealed one step at a time.

import { createButton, createElement, createErrorNotice } from "./dom.js";
import { typesetHtml } from "./typeset.js";

/** @param {string} html */
export function createStep(html) {
  return createElement("li", {}, typesetHtml(html));
}

/**
 * @param {() => Promise<string[]>} loadSteps
 * @param {number} initialCount The number of steps that were revealed before a reload.
 * @param {(count: number) => void} onChange
 */
export function createSolutionSteps(loadSteps, initialCount, onChange) {
  const list = createElement("ol", { class: "steps", "aria-live": "polite" });
  const notice = createElement("div");
  const counter = createElement("span", { class: "muted" });
  const nextButton = createButton("Show the first step", () => showSteps(list.children.length + 1));
  const hideButton = createButton("Hide the solution", () => showSteps(0));
  /** @type {string[] | undefined} */
  let steps;

  /** @param {number} count */
  async function showSteps(count) {
    try {
      steps ??= await loadSteps();
    } catch (error) {
      notice.replaceChildren(createErrorNotice(error));
      return;
    }
    const hadFocus = element.contains(document.activeElement);
    if (!count) list.replaceChildren();
    list.append(...steps.slice(list.children.length, count).map(createStep));
    notice.replaceChildren();
    counter.textContent = count ? `Step ${list.children.length} of ${steps.length}` : "";
    nextButton.textContent = count ? "Show the next step" : "Show the first step";
    nextButton.hidden = count >= steps.length;
    hideButton.hidden = !count;
    if (hadFocus) (nextButton.hidden ? hideButton : nextButton).focus();
    onChange(count);
  }

  const actions = createElement("div", { class: "actions" }, nextButton, hideButton, counter);
  const element = createElement("div", { class: "solution" }, list, notice, actions);
  hideButton.hidden = true;
  if (initialCount) showSteps(initialCount);
  return element;
}
