"""Model specifications, their validation, and the ranges of their symbols."""
