"""The same join and the same readings, over logs."""
