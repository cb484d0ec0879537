"""The join, panes, windows and the clock. Nothing here does I/O or reads the time."""
