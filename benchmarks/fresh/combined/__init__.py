"""Random problems that combine two or three features, with their own oracle and metamorphic relations."""
