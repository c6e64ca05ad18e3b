"""The compiled loops of the neighbour search."""
