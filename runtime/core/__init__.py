"""Dtypes, storage, loops, threads, the tensor and its dispatch."""
