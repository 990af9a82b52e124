"""Special functions on arrays and at arbitrary precision."""
