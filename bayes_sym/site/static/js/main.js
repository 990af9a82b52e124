// Starts the page, and shows Practice or Derive according to the address.

/** @import { Site } from "./types.js" */

import { createDerivePage } from "./derive_page.js";
import { createElement, createErrorNotice, getElement } from "./dom.js";
import { Engine } from "./engine.js";
import { createPracticePage } from "./practice_page.js";
import { createStatusReporter } from "./status.js";
import { loadValue, saveValue } from "./storage.js";

/**
 * @param {Engine} engine
 * @param {Site} site
 */
function showPage(engine, site) {
  const [route] = location.hash.split("?");
  const parameters = new URLSearchParams(location.hash.slice(route.length));
  const isPractice = site.problems.length > 0 && route !== "#derive";
  if (parameters.has("problem")) saveValue("current-problem", parameters.get("problem"));
  const page = isPractice
    ? createPracticePage(engine, site.problems, String(loadValue("current-problem")))
    : createDerivePage(engine, site, Object.fromEntries(parameters));
  getElement("main").replaceChildren(page);
  for (const tab of getElement("tabs").querySelectorAll("a")) {
    tab.ariaCurrent = (tab.hash === "#practice") === isPractice ? "page" : null;
  }
}

/** @param {Site} site */
function startSite(site) {
  const reportState = createStatusReporter(getElement("status"), {
    stop: () => engine.abort("Stopped. Your text is kept."),
    retry: () => engine.start(),
  });
  const engine = new Engine(site.payloads, reportState);
  engine.start();
  document.title = site.title || document.title;
  getElement("site-title").textContent = document.title;
  getElement("credit").textContent = [site.author, `bayes-sym ${site.version}`].filter(Boolean).join(" · ");
  for (const label of site.problems.length ? ["Practice", "Derive"] : []) {
    getElement("tabs").append(createElement("a", { href: `#${label.toLowerCase()}` }, label));
  }
  showPage(engine, site);
  addEventListener("hashchange", () => {
    showPage(engine, site);
    scrollTo(0, 0);
    document.querySelector("h1")?.focus({ preventScroll: true });
  });
}

try {
  const response = await fetch(new URL("../site.json", import.meta.url), { cache: "no-cache" });
  startSite(await response.json());
} catch (error) {
  getElement("main").replaceChildren(createErrorNotice(`The page could not be loaded; reload it. (${error})`));
}
