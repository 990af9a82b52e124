"""The solution of a query, and its evaluation at numerical values."""
