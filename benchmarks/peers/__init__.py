"""Scripts that peers run in their own environments."""
