"""The public API. Its methods only delegate to the lower layers."""
