"""Schema inference and row conversion."""
