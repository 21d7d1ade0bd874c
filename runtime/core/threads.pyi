def get_num_threads() -> int:
    """The number of threads that large ops and compiled programs run on."""

def set_num_threads(count: int) -> None:
    """Run on `count` threads from now on. Results are the same bits at any count."""
