"""Targeted simplification under assumptions."""
