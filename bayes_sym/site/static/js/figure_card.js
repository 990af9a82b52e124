// The prior, likelihood and posterior under sliders.

/** @import { Engine } from "./engine.js" */
/** @import { Chart, Query, Slider } from "./types.js" */

import { drawChart } from "./chart.js";
import { createElement } from "./dom.js";

/** @param {Slider} slider */
function createSlider({ label }) {
  const input = createElement("input", { type: "range", "aria-label": label });
  const output = createElement("output", { "aria-hidden": "true" });
  let position = 0; // the input would round a default that lies between two steps
  /** @param {number} value */
  const setPosition = (value) => {
    position = value;
    output.value = String(Number(value.toPrecision(6)));
  };
  const element = createElement("label", {}, label, input, output);
  input.addEventListener("input", () => setPosition(input.valueAsNumber));
  return {
    element,
    getPosition: () => position,
    /** @param {Slider} slider */
    update({ min, max, step, value, isVisible }) {
      Object.assign(input, { min, max, step, value });
      element.hidden = !isVisible;
      setPosition(value);
    },
  };
}

/**
 * @param {Engine} engine
 * @param {Query} query
 */
export function createFigureCard(engine, query) {
  const title = createElement("h2", {}, "Prior, likelihood and posterior");
  const picture = createElement("div", {}, createElement("p", { class: "muted" }, "Drawing…"));
  const controls = createElement("div", { class: "sliders" });
  /** @type {ReturnType<typeof createSlider>[]} */
  let sliders = [];
  /** @type {Chart | null} */
  let chart = null;
  let revision = 0;

  function showChart() {
    if (chart && controls.clientWidth) picture.replaceChildren(...drawChart(chart, controls.clientWidth));
  }

  /** @param {string} message */
  function showMessage(message) {
    chart = null;
    picture.style.minHeight = sliders.length ? `${picture.offsetHeight}px` : ""; // the sliders stay under the pointer
    picture.replaceChildren(createElement("p", { class: "muted" }, message));
  }

  async function drawFigure() {
    const requestRevision = ++revision;
    const positions = sliders.map((slider) => slider.getPosition());
    try {
      const figure = await engine.call("drawFigure", { query, positions }, picture);
      chart = figure.chart;
      if (chart) showChart();
      else showMessage(figure.message);
      title.textContent = chart?.title ?? title.textContent;
      if (!sliders.length) {
        sliders = figure.sliders.map(createSlider);
        controls.append(...sliders.map(({ element }) => element));
      }
      if (requestRevision !== revision) return; // a slider has moved on
      for (const [index, slider] of sliders.entries()) slider.update(figure.sliders[index]);
    } catch (error) {
      if (requestRevision === revision && error instanceof Error) showMessage(`There is no figure. ${error.message}`);
    }
  }

  controls.addEventListener("input", drawFigure);
  new ResizeObserver(showChart).observe(controls);
  drawFigure();
  return createElement("section", { class: "card figure" }, title, picture, controls);
}
