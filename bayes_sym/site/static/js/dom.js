// Builds elements. Strings become text nodes, so nothing that a user typed is parsed as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function createElement(tag, attributes = {}, ...children) {
  return fillElement(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function createSvgElement(tag, attributes = {}, ...children) {
  return fillElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function getElement(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Returns a button that ignores clicks until `action` has finished. It is never disabled, which would drop the focus.
 * @param {string} label
 * @param {() => unknown} action
 */
export function createButton(label, action, className = "") {
  const button = createElement("button", { type: "button", class: className }, label);
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      await action();
    } finally {
      button.ariaBusy = null;
    }
  });
  return button;
}

/** The attributes that keep a phone from correcting a formula. */
export const FORMULA_ATTRIBUTES = {
  spellcheck: "false",
  autocapitalize: "off",
  autocomplete: "off",
  autocorrect: "off",
};

/**
 * Makes Ctrl+Enter or Cmd+Enter in `field` click `button`.
 * @param {HTMLElement} field
 * @param {HTMLElement} button
 */
export function bindSubmitShortcut(field, button) {
  field.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement)) {
      event.preventDefault();
      button.click();
    }
  });
}

/** @param {unknown} error */
export function createErrorNotice(error) {
  const message = error instanceof Error ? error.message : String(error);
  return createElement("div", { class: "notice error", role: "alert" }, message);
}

/**
 * Returns a collapsed table of examples.
 * @param {string} title
 * @param {Record<string, string>} examples
 */
export function createHelp(title, examples) {
  const entries = Object.entries(examples).flatMap(([term, example]) => [
    createElement("dt", {}, term),
    createElement("dd", {}, createElement("code", {}, example)),
  ]);
  const summary = createElement("summary", {}, title);
  return createElement("details", { class: "help" }, summary, createElement("dl", {}, ...entries));
}

/**
 * Copies `text`, and returns whether the browser allowed it. A page served over plain HTTP has no clipboard.
 * @param {string} text
 */
export async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return false;
  }
}
