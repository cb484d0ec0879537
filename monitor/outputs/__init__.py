"""Where readings go: Prometheus, files, the terminal and pages."""
