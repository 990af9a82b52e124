// Keeps drafts and progress in localStorage, apart from those of other sites on the same host.

const KEY_PREFIX = `bayes-sym:${new URL("..", import.meta.url).pathname}:`;

/** @type {Map<string, string>} Serves until the next reload if localStorage is full or blocked. */
const unsavedValues = new Map();

/**
 * @param {string} key
 * @returns {unknown} The value, or null if there is none.
 */
export function loadValue(key) {
  try {
    return JSON.parse(unsavedValues.get(key) ?? localStorage.getItem(KEY_PREFIX + key) ?? "null");
  } catch {
    return null;
  }
}

/**
 * @param {string} key
 * @param {unknown} value
 */
export function saveValue(key, value) {
  try {
    localStorage.setItem(KEY_PREFIX + key, JSON.stringify(value));
    unsavedValues.delete(key);
  } catch {
    unsavedValues.set(key, JSON.stringify(value));
  }
}
