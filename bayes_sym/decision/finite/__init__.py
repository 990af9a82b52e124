"""Decision problems with finitely many states, data values and actions."""
