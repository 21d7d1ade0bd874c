"""Pausing and resuming the tape."""

from .graph cimport thread_state

import functools
import inspect

from .graph import set_recording


def is_grad_enabled():
    """Whether ops on this thread are recorded on the tape."""
    if thread_state().trace != NULL:
        (<object>thread_state().trace).uses_tape = True
    return not thread_state().no_grad


class _GradMode:
    """One instance may be entered by several threads at once, as a decorator is."""

    def __new__(cls, function=None):
        mode = object.__new__(cls)
        mode.former = {}  # a stack per thread
        return mode if function is None else mode(function)

    def __enter__(self):
        former = set_recording(self.pauses, thread_state().deriving)
        self.former.setdefault(<size_t>thread_state(), []).append(former)

    def __exit__(self, *error):
        cdef list stack = self.former[<size_t>thread_state()]
        set_recording(*stack.pop())
        if not stack:
            del self.former[<size_t>thread_state()]

    def __call__(self, function):
        def wrapped(*args, **kwargs):
            with self:
                return function(*args, **kwargs)

        def stepped(*args, **kwargs):
            # The mode holds while the generator runs, and not while it waits at a `yield`.
            generator = function(*args, **kwargs)
            resume, received = generator.send, None
            while True:
                try:
                    with self:
                        item = resume(received)
                except StopIteration as end:
                    return end.value
                try:
                    resume, received = generator.send, (yield item)
                except BaseException as error:
                    resume, received = generator.throw, error

        return functools.wraps(function)(stepped if inspect.isgeneratorfunction(function) else wrapped)


class no_grad(_GradMode):
    """Pauses the tape on this thread, as a context manager or a decorator. Transforms are unaffected."""

    pauses = True


class enable_grad(_GradMode):
    """Resumes the tape inside `no_grad`."""

    pauses = False
