"""The families of distributions, and ways to combine them."""
