"""Sampling distributions of statistics, and expectations over the data."""
