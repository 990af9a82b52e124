// The page's side of the Web Worker: a queue of calls, a timeout for each, and a new worker after a failure.

/** @import { EngineState, ErrorLocation, Methods, Payloads, WorkerCommand, WorkerEvent } from "./types.js" */

/**
 * @typedef {object} Call
 * @property {keyof Methods} method
 * @property {object} request
 * @property {object | undefined} owner
 * @property {(result: never) => void} resolve
 * @property {(error: Error) => void} reject
 */

/** Before scaling to the device. It exceeds Python's own timeouts, which need no new worker. */
const TIMEOUT_SECONDS = 25;

/** A refusal from Python, or a failure of the worker. */
export class EngineError extends Error {
  /** @param {{ message: string, location?: ErrorLocation }} details */
  constructor({ message, location }) {
    super(message);
    this.location = location;
  }
}

export class Engine {
  /** @type {Call[]} */
  #queue = [];
  /** @type {Call | undefined} */
  #activeCall;
  /** @type {Worker | undefined} */
  #worker;
  /** Zero until the worker is ready. */
  #timeoutScale = 0;
  #timerId = 0;
  #payloads;
  #reportState;

  /**
   * @param {Payloads} payloads
   * @param {(state: EngineState) => void} reportState
   */
  constructor(payloads, reportState) {
    this.#payloads = payloads;
    this.#reportState = reportState;
  }

  /** Starts a worker, in place of any that is running. */
  start() {
    this.#terminateWorker();
    this.#worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    this.#worker.onmessage = (event) => this.#handleEvent(event.data);
    this.#worker.onerror = (event) => this.#handleFailure(event.message || "its script did not load");
    this.#postCommand({ type: "load", payloads: this.#payloads });
    this.#reportState({ phase: "loading", fraction: 0 });
  }

  /**
   * Queues a call. It replaces a waiting call of the same `owner`, which is rejected.
   * @template {keyof Methods} Method
   * @param {Method} method
   * @param {Parameters<Methods[Method]>[0]} request
   * @param {object} [owner]
   * @returns {Promise<ReturnType<Methods[Method]>>}
   */
  call(method, request, owner) {
    return new Promise((resolve, reject) => {
      const index = owner ? this.#queue.findIndex((call) => call.owner === owner) : -1;
      if (index >= 0) this.#queue.splice(index, 1)[0].reject(new Error("A later request replaced this one."));
      this.#queue.push({ method, request, owner, resolve, reject });
      if (!this.#worker) this.start();
      this.#sendNextCall();
    });
  }

  /**
   * Rejects every call with `message`, and replaces the worker.
   * @param {string} message
   */
  abort(message) {
    this.#rejectCalls(message);
    this.start();
  }

  #terminateWorker() {
    clearTimeout(this.#timerId);
    this.#worker?.terminate();
    this.#worker = undefined;
    this.#timeoutScale = 0;
  }

  /** @param {string} message */
  #rejectCalls(message) {
    for (const call of [this.#activeCall, ...this.#queue.splice(0)]) call?.reject(new EngineError({ message }));
    this.#activeCall = undefined;
  }

  /** @param {WorkerCommand} command */
  #postCommand(command) {
    this.#worker?.postMessage(command);
  }

  #sendNextCall() {
    if (this.#activeCall || !this.#timeoutScale) return;
    this.#activeCall = this.#queue.shift();
    this.#reportState({ phase: this.#activeCall ? "busy" : "idle" });
    if (!this.#activeCall) return;
    const { method, request } = this.#activeCall;
    this.#postCommand({ type: "call", method, json: JSON.stringify(request) });
    this.#timerId = window.setTimeout(
      () => this.abort("This took too long, and was stopped. Your text is kept; simplify it and try again."),
      1000 * TIMEOUT_SECONDS * this.#timeoutScale,
    );
  }

  /** @param {string} cause */
  #handleFailure(cause) {
    console.error(cause);
    if (this.#timeoutScale) {
      this.abort("The solver failed on this input, and was restarted. Your text is kept; try writing it another way.");
      return;
    }
    const message = "The solver could not be loaded. Check the connection, and use a recent browser.";
    this.#terminateWorker();
    this.#rejectCalls(message);
    this.#reportState({ phase: "failed", message });
  }

  /** @param {WorkerEvent} event */
  #handleEvent(event) {
    if (event.type === "progress") {
      this.#reportState({ phase: "loading", fraction: event.fraction });
    } else if (event.type === "failure") {
      this.#handleFailure(event.message);
    } else if (event.type === "ready") {
      this.#timeoutScale = event.timeoutScale;
    } else {
      clearTimeout(this.#timerId);
      const { result, error } = JSON.parse(event.json);
      if (error) this.#activeCall?.reject(new EngineError(error));
      else this.#activeCall?.resolve(/** @type {never} */ (result));
      this.#activeCall = undefined;
    }
    this.#sendNextCall();
  }
}
