"""Python and R source text for a derived formula."""
