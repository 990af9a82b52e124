// Buttons that copy a result as LaTeX or code, or a link to its problem.

/** @import { Engine } from "./engine.js" */
/** @import { Query } from "./types.js" */

import { copyText, createButton, createElement, createErrorNotice } from "./dom.js";

const FORMATS = { formula: "LaTeX formula", derivation: "LaTeX steps", python: "Python", r: "R" };

/**
 * @param {Engine} engine
 * @param {Query} query
 * @param {string} level
 * @param {string} url The link that restores the problem.
 */
export function createExportCard(engine, query, level, url) {
  const status = createElement("span", { class: "muted", role: "status" });
  const output = createElement("div");

  /** @param {() => string | Promise<string>} getSource */
  async function copySource(getSource) {
    status.textContent = "";
    try {
      const text = await getSource();
      const source = createElement("pre", { class: "source", tabindex: 0 }, text);
      output.replaceChildren(source);
      const isCopied = await copyText(text);
      if (!isCopied) getSelection()?.selectAllChildren(source);
      status.textContent = isCopied ? "Copied" : "Selected; copy it with Ctrl+C";
    } catch (error) {
      output.replaceChildren(createErrorNotice(error));
    }
  }

  const buttons = Object.entries(FORMATS).map(([format, label]) =>
    createButton(label, () => copySource(() => engine.call("exportSource", { query, level, format }))),
  );
  const linkButton = createButton("Link", () => copySource(() => url));
  const actions = createElement("div", { class: "actions" }, ...buttons, linkButton, status);
  return createElement("section", { class: "card" }, createElement("h2", {}, "Copy"), actions, output);
}
