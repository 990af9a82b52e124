// Draws a chart's coordinates as SVG.

/** @import { Chart, LineStyle, Series } from "./types.js" */

import { createElement, createSvgElement } from "./dom.js";

const MARGIN = { top: 10, right: 16, bottom: 42, left: 44 };

/**
 * Returns about `count` round numbers in `range`, at least `minStep` apart.
 * @param {[number, number]} range
 * @param {number} count
 */
function chooseTicks([low, high], count, minStep = 0) {
  const roughStep = Math.max((high - low) / count, minStep);
  const power = 10 ** Math.floor(Math.log10(roughStep));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= roughStep) ?? 10);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

/** @param {LineStyle} style */
function getStrokeAttributes({ color, dashes }) {
  return { fill: "none", stroke: color, "stroke-width": 2, "stroke-dasharray": dashes.map((dash) => 2 * dash).join() };
}

/**
 * @param {Series} series
 * @param {(x: number) => number} toX
 * @param {(y: number) => number} toY
 */
function drawSeries(series, toX, toY) {
  const { points, color } = series;
  const stroke = getStrokeAttributes(series);
  if (series.hasStems) {
    return points.flatMap(([x, y]) =>
      y
        ? [
            createSvgElement("path", { d: `M${toX(x)},${toY(0)}V${toY(y)}`, ...stroke }),
            createSvgElement("circle", { cx: toX(x), cy: toY(y), r: 3, fill: color }),
          ]
        : [],
    );
  }
  const line = points.map(([x, y], index) => {
    const command = (points[index - 1]?.[1] ?? null) === null ? "M" : "L";
    return y === null ? "" : `${command}${toX(x)},${toY(y)}`;
  });
  const outline = points.map(([x, y]) => `L${toX(x)},${toY(y ?? 0)}`).join("");
  const area = { d: `M${toX(points[0][0])},${toY(0)}${outline}V${toY(0)}`, fill: color, opacity: 0.12 };
  return [series.isShaded && createSvgElement("path", area), createSvgElement("path", { d: line.join(""), ...stroke })];
}

/** @param {Chart} chart */
function createLegend({ series, marks }) {
  /** @type {(label: string, sample: SVGElement) => HTMLElement} */
  const createEntry = (label, sample) =>
    createElement("span", {}, createSvgElement("svg", { width: 26, height: 10, "aria-hidden": "true" }, sample), label);
  return createElement(
    "div",
    { class: "legend" },
    ...series.map((each) =>
      createEntry(each.label, createSvgElement("path", { d: "M0,5H26", ...getStrokeAttributes(each) })),
    ),
    ...marks.map(({ label, x, color }) =>
      createEntry(
        `${label} ${Number(x.toPrecision(3))}`,
        createSvgElement("circle", { cx: 20, cy: 5, r: 4, fill: color }),
      ),
    ),
  );
}

/**
 * Returns the drawing of `chart`, `width` pixels wide, and its legend.
 * @param {Chart} chart
 * @param {number} width
 */
export function drawChart(chart, width) {
  const { xRange, yRange } = chart;
  const height = Math.min(300, 0.75 * width);
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  /** @type {(x: number) => number} */
  const toX = (x) => MARGIN.left + ((x - xRange[0]) / (xRange[1] - xRange[0])) * (right - MARGIN.left);
  /** @type {(y: number) => number} An unbounded curve leaves through the top edge. */
  const toY = (y) => Math.max(-5, bottom - ((y - yRange[0]) / (yRange[1] - yRange[0])) * (bottom - MARGIN.top));
  /** @type {(text: string | number, x: number, y: number, anchor: string) => SVGElement} */
  const createLabel = (text, x, y, anchor) => createSvgElement("text", { x, y, "text-anchor": anchor }, String(text));
  const xTicks = chooseTicks(xRange, width / 70, Number(chart.hasIntegerTicks));
  const drawing = createSvgElement(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": chart.title },
    ...chooseTicks(yRange, 5).flatMap((y) => [
      createSvgElement("path", { d: `M${MARGIN.left},${toY(y)}H${right}`, stroke: y ? "#e8ebf0" : "#8a94a4" }),
      createLabel(y, MARGIN.left - 6, toY(y) + 4, "end"),
    ]),
    ...xTicks.map((x) => createLabel(x, toX(x), bottom + 17, "middle")),
    createLabel(chart.xLabel, (MARGIN.left + right) / 2, height - 6, "middle"),
    ...chart.series.flatMap((series) => drawSeries(series, toX, toY)),
    ...chart.marks.flatMap(({ x, y, color }) => [
      createSvgElement("path", { d: `M${toX(x)},${bottom}V${toY(y)}`, stroke: color, opacity: 0.5 }),
      createSvgElement("circle", { cx: toX(x), cy: toY(y), r: 4, fill: color }),
    ]),
  );
  return [drawing, createLegend(chart)];
}
