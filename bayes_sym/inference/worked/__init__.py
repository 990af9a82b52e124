"""The intermediate calculations that a derivation displays. They are computed only when its steps are read."""
