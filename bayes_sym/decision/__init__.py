"""Losses, estimators and risks."""
