"""Timeouts, executors, immutable records and atomic file output."""
