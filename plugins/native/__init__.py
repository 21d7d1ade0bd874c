"""The compiled loops of the built-in ops."""
