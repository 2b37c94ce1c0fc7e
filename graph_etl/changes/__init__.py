"""How a model differs from the one that was last loaded, and what that means for the graph."""
