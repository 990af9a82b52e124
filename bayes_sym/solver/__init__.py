"""Dispatch of a query to the solver for its model."""
