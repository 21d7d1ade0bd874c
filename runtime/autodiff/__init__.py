"""Walks over the graph (reverse, forward, Taylor, batching) and the public transforms."""
