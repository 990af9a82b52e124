"""Elimination of the earlier states of a state-space model."""
