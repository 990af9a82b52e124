// Typesets the HTML that Python's writers produce. This is the only place where a string is parsed as markup.

import katex from "../vendor/katex.js";

/**
 * @param {string} html Escaped by Python, with formulas between \( \) or \[ \] in elements of the class `math`.
 * @returns {DocumentFragment}
 */
export function typesetHtml(html, hasLargeFractions = false) {
  const template = document.createElement("template");
  template.innerHTML = html;
  const fragment = document.importNode(template.content, true);
  for (const element of fragment.querySelectorAll(".math")) {
    const latex = (hasLargeFractions ? "\\displaystyle " : "") + element.textContent.slice(2, -2);
    const options = { displayMode: element.tagName === "DIV", throwOnError: false, strict: false };
    katex.render(latex, /** @type {HTMLElement} */ (element), options);
  }
  return fragment;
}
