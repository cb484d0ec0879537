"""Pure functions from tallies to readings."""
