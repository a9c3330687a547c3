"""A network's architecture, and its accuracy."""
