// The floating status line: progress while Python loads, and a Stop button during a long call.

/** @import { EngineState } from "./types.js" */

import { createButton, createElement } from "./dom.js";

const BUSY_DELAY_MILLISECONDS = 1500;

/**
 * Returns the function that shows an engine's state in `element`.
 * @param {HTMLElement} element
 * @param {{ stop: () => void, retry: () => void }} actions
 */
export function createStatusReporter(element, actions) {
  const progress = createElement("progress", { "aria-label": "Download" });
  let timerId = 0;

  /** @param {EngineState} state */
  return (state) => {
    clearTimeout(timerId);
    element.dataset.phase = state.phase;
    if (state.phase === "loading") {
      const label = state.fraction < 1 ? "Downloading the solver" : "Starting the solver";
      if (state.fraction < 1) progress.value = state.fraction;
      else progress.removeAttribute("value");
      if (element.textContent !== label) element.replaceChildren(label, progress);
    } else if (state.phase === "failed") {
      element.replaceChildren(state.message, createButton("Retry", actions.retry));
    } else {
      element.replaceChildren();
    }
    if (state.phase === "busy") {
      const showStopButton = () => element.replaceChildren("Still working…", createButton("Stop", actions.stop));
      timerId = window.setTimeout(showStopButton, BUSY_DELAY_MILLISECONDS);
    }
  };
}
