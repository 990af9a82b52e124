"""Known mistakes, and the answers that they produce."""
