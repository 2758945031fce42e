"""Records, labels, recipes and collection settings."""
