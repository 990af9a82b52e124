"""Simulation studies: draw data from a model, apply rules to them, and average the losses."""
