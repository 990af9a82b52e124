"""Checks answers in models with lists or matrices, by evaluating each formula at seeded random arrays."""
