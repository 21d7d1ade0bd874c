"""Keeps BLAS on one thread while our pool is the one that splits the work.

The limit is process-wide, so the first thread to need it sets it and the last one lifts it.
"""

import functools
import os
import threading
from typing import Any


@functools.cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController  # slow to import, and slow to scan

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(library: Any, count: int) -> None:
    # Recent threadpoolctl ignores every thread but the first that set a limit, until it is told to
    # forget that thread. We may set and lift the limit on different threads, and so may the user.
    forget = getattr(library, "clear_controlling_thread", lambda force: None)
    forget(force=True)
    library.set_num_threads(count)
    forget(force=True)


class _SingleThreadedBlas:
    """A context manager that may nest, and may be open on several threads at once."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holders: list[int] = []
        self._saved: list[tuple[Any, int]] = []
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._forget_other_threads,
        )

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                counts = [(library, library.get_num_threads()) for library in _libraries()]
                self._saved = [(library, count) for library, count in counts if count != 1]
                for library, _ in self._saved:
                    _set_threads(library, 1)
            self._holders.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders.remove(threading.get_ident())
            self._restore_if_unused()

    def _restore_if_unused(self) -> None:
        while self._saved and not self._holders:
            _set_threads(*self._saved.pop())

    def _forget_other_threads(self) -> None:
        self._holders = [holder for holder in self._holders if holder == threading.get_ident()]
        self._restore_if_unused()
        self._lock.release()


single_threaded_blas = _SingleThreadedBlas()
