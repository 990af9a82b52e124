"""The code that answers the page's requests. `static/js/types.d.ts` declares the JSON that it reads and writes."""
