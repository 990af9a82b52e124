"""The static site. `build` writes it, `browser` runs in its Web Worker, and `static` is the page."""
