// The Web Worker: loads Python, then passes each call to it.

/** @import { WorkerCommand, WorkerEvent } from "./types.js" */

import { startPython } from "./python_runtime.js";

/** The import time on a device for which Python's own timeouts are long enough. */
const REFERENCE_IMPORT_SECONDS = 1.5;
const MAX_TIMEOUT_SCALE = 8;

/** @type {(method: string, json: string) => string} */
let callPython;

/** @param {WorkerEvent} event */
function postEvent(event) {
  postMessage(event);
}

/** @param {WorkerCommand} command */
async function runCommand(command) {
  if (command.type === "call") {
    postEvent({ type: "response", json: callPython(command.method, command.json) });
    return;
  }
  const python = await startPython(command.payloads, (fraction) => postEvent({ type: "progress", fraction }));
  const timeoutScale = Math.min(Math.max(python.importSeconds / REFERENCE_IMPORT_SECONDS, 1), MAX_TIMEOUT_SCALE);
  callPython = (method, json) => python.handleRequest(method, json, timeoutScale);
  postEvent({ type: "ready", timeoutScale });
}

addEventListener("message", (event) => {
  runCommand(event.data).catch((error) => postEvent({ type: "failure", message: String(error) }));
});
