// The fields of a problem: the model, the quantity and the options that the quantity uses.

/** @import { Query, Site } from "./types.js" */

import { createElement, createErrorNotice, createHelp, FORMULA_ATTRIBUTES } from "./dom.js";
import { EngineError } from "./engine.js";

const DEFAULT_QUANTITY = "estimator";
/** The options that are shown without opening "More options". */
const PRIMARY_OPTIONS = ["loss", "rule", "event"];
const MODEL_EXAMPLES = {
  Prior: "theta ~ Gamma(a, rate=b)",
  Improper: "mu ~ Flat",
  Discrete: "p ~ Discrete({0.3: w, 0.7: 1-w})",
  Datum: "x ~ N(mu, sigma^2)",
  Sample: "x[1..n] ~ Poisson(theta)",
  Values: "observe x = [3, 0, 4]",
  Range: "assume a > 2",
};

/**
 * @template {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control
 * @param {string} label
 * @param {Control} control
 */
function createField(label, control, helpText = "") {
  const help = createElement("p", { class: "muted" }, helpText);
  const element = createElement("div", { class: "field" }, createElement("label", {}, label, control), help);
  return { element, control, help };
}

/** @param {Site["options"][number]} option */
function createOptionField({ name, help, suggestions }) {
  const input = createElement("input", { type: "text", list: `${name}-suggestions`, ...FORMULA_ATTRIBUTES });
  const field = createField(name[0].toUpperCase() + name.slice(1), input, help);
  const choices = suggestions.map((value) => createElement("option", { value }));
  field.element.append(createElement("datalist", { id: `${name}-suggestions` }, ...choices));
  return field;
}

/**
 * Returns the line of `text` that holds `offset`, with the word there marked.
 * @param {string} text
 * @param {number} offset
 */
function createExcerpt(text, offset) {
  const [, word, rest] = text.slice(offset).match(/^([\p{L}\d]+|.?)(.*)/u) ?? [];
  const before = text.slice(0, offset).split("\n").at(-1);
  return createElement("pre", {}, before, createElement("mark", {}, word || " "), rest);
}

/** @param {Site} site */
export function createQueryForm({ quantities, options }) {
  const model = createField("Model", createElement("textarea", { rows: 3, ...FORMULA_ATTRIBUTES }));
  const choices = quantities.map(({ name, label }) => createElement("option", { value: name }, label));
  const quantity = createField("Find", createElement("select", {}, ...choices));
  const parameters = createField("Arguments", createElement("input", { type: "text", ...FORMULA_ATTRIBUTES }));
  const optionFields = new Map(options.map((option) => [option.name, createOptionField(option)]));
  const moreOptions = createElement("details", { class: "help" }, createElement("summary", {}, "More options"));
  const element = createElement("div", {}, model.element, createHelp("How to write a model", MODEL_EXAMPLES));
  element.append(quantity.element, parameters.element);
  for (const [name, field] of optionFields)
    (PRIMARY_OPTIONS.includes(name) ? element : moreOptions).append(field.element);
  element.append(moreOptions);

  /** Shows the fields that the quantity uses, and any other that has text, which Python will refuse. */
  function updateVisibility() {
    const selected = quantities.find(({ name }) => name === quantity.control.value);
    quantity.help.textContent = selected?.description ?? "";
    quantity.help.hidden = selected?.description.toLowerCase() === `the ${selected?.label.toLowerCase()}.`;
    parameters.help.textContent = selected?.argumentNames.join(", ") ?? "";
    parameters.element.hidden = !selected?.argumentNames.length && !parameters.control.value;
    for (const [name, field] of optionFields) {
      field.element.hidden = !selected?.options.includes(name) && !field.control.value;
    }
    moreOptions.hidden = !moreOptions.querySelector(".field:not([hidden])");
  }

  function clearError() {
    element.querySelector(".notice")?.remove();
    element.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
  }

  quantity.control.addEventListener("input", () => {
    const usedOptions = quantities[quantity.control.selectedIndex]?.options ?? [];
    parameters.control.value = "";
    for (const [name, { control }] of optionFields) if (!usedOptions.includes(name)) control.value = "";
    updateVisibility();
  });

  return {
    element,
    clearError,

    /** @returns {Query} The texts that are not blank. */
    readQuery() {
      const argumentText = parameters.control.value.trim();
      const find = quantity.control.value + (argumentText && `(${argumentText})`);
      const texts = [...optionFields].map(([name, { control }]) => [name, control.value]);
      return { model: model.control.value, find, ...Object.fromEntries(texts.filter(([, text]) => text.trim())) };
    },

    /** @param {Query} query */
    writeQuery(query) {
      const [, name = "", argumentText = ""] = (query.find || DEFAULT_QUANTITY).match(/^(.*?)(?:\((.*)\))?$/s) ?? [];
      if (!choices.some(({ value }) => value === name)) quantity.control.add(new Option(name, name));
      model.control.value = query.model ?? "";
      quantity.control.value = name;
      parameters.control.value = argumentText;
      for (const [option, { control }] of optionFields) control.value = query[option] ?? "";
      moreOptions.open = [...moreOptions.querySelectorAll("input")].some(({ value }) => value);
      updateVisibility();
    },

    /**
     * Shows `error` under the field that it points into, with the caret there, or else below the fields.
     * @param {unknown} error
     */
    showError(error) {
      clearError();
      const notice = createErrorNotice(error);
      const location = error instanceof EngineError ? error.location : undefined;
      const field = location?.field === "model" ? model : optionFields.get(location?.field ?? "");
      (field?.element ?? element).append(notice);
      if (!location || !field) return;
      notice.append(createExcerpt(field.control.value, location.prefix.length));
      moreOptions.open ||= moreOptions.contains(field.element);
      field.control.ariaInvalid = "true";
      field.control.focus();
      field.control.setSelectionRange(location.prefix.length, location.prefix.length);
    },
  };
}
