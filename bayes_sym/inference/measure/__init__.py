"""Unnormalized measures, their components and their integrals."""
