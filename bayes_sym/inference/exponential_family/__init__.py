"""The canonical form of an exponential family, and its conjugate prior."""
