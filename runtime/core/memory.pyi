def empty_cache() -> None:
    """Give the buffers that wait for reuse, 256 MiB at most, back to the system."""

def cached_bytes() -> int: ...
