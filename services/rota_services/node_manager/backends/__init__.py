"""Back ends, which run the work of a node."""
