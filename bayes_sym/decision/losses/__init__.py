"""Named losses, loss tables, and the classification of a loss."""
