"""One training loop, and the small parts that a recipe chooses for it."""
