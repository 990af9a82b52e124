"""The elimination rules, each of which reduces a model to one with fewer variables."""
