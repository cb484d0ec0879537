"""The commands beside the main three: `init`, `send`, `demo` and `inspect`."""
