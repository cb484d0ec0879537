"""`monitor init`: from a sample of events to a configuration."""
