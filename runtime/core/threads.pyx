"""The thread pool, and the way errors travel from a loop back to Python.

Workers spin briefly after a job, since the next one usually follows at once, and then sleep. They
are Python threads that gave up the GIL, so a foreign loop that takes it finds a lasting state.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memset
from posix.stdlib cimport posix_memalign
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from .abi cimport RT_BAD_INDEX, RT_BAD_VALUE, RT_NO_MEMORY, RT_ZERO_DIVISION

import _thread
import operator
import os

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from * nogil:
    """
    #define load(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
    #define exchange(p, v) __atomic_exchange_n(p, v, __ATOMIC_SEQ_CST)
    #define fetch_add(p, v) __atomic_fetch_add(p, v, __ATOMIC_SEQ_CST)
    #if PY_VERSION_HEX >= 0x030C0000
    #define exception_pending() (PyGILState_GetThisThreadState()->current_exception != NULL)
    #else
    #define exception_pending() (PyGILState_GetThisThreadState()->curexc_type != NULL)
    #endif
    """
    int64_t load(int64_t*)
    int64_t exchange(int64_t*, int64_t)
    int64_t fetch_add(int64_t*, int64_t)
    bint exception_pending()
    bint compare_and_swap "__sync_bool_compare_and_swap"(int64_t*, int64_t, int64_t)

cdef extern from "Python.h":
    void reraise_pending "PyErr_Occurred"() except *

cdef enum:
    MAX_THREADS = 256
    SPIN_NANOSECONDS = 200_000
    YIELD_NANOSECONDS = 20_000
    SIGNAL_NANOSECONDS = 50_000_000
    MAX_PARKED = 1024
    ABANDONED = 1  # never reported, since the job already has its status
    KEPT_WORKSPACE = 4 * 1024 * 1024

cdef enum:
    IDLE, ASLEEP, INVITED, WORKING

cdef struct Seat:
    # Each thread starts on its own range of parts, so that it meets the same data in job after job.
    int64_t state
    int64_t start
    int64_t next
    int64_t end
    PyThread_type_lock alarm
    void* workspace  # kept from job to job, unless it is large
    int64_t capacity
    char padding[72]

cdef struct Job:
    part_function function
    void* context
    int64_t workspace
    int64_t status
    int threads
    Seat* seats
    bint backwards
    int64_t checked  # when the caller last looked for signals

cdef extern from * nogil:
    """
    static _Thread_local void *own_job;
    static _Thread_local int is_caller;
    """
    void* own_job
    bint is_caller

cdef Seat seats[MAX_THREADS]
cdef Job* current_job
cdef int64_t busy = 0
cdef bint backwards = False
cdef int started = 1
cdef int wanted = 1
cdef dict parked = {}
cdef int last_ticket = 0


cdef int park_exception(object error) noexcept:
    """Keep an exception, and return the negative status that stands for it."""
    global last_ticket
    last_ticket = last_ticket % MAX_PARKED + 1
    parked[-last_ticket] = error
    return -last_ticket


cdef int park_raised() noexcept with gil:
    try:
        reraise_pending()
    except BaseException as error:
        return park_exception(error)
    return 0


cdef int park_pending_exception() noexcept nogil:
    """The status for an exception that a foreign loop left on this thread, or 0."""
    # With a `with gil` block in here, Cython would take the GIL on every return.
    return park_raised() if exception_pending() else 0


cdef object exception_for(int status, str name):
    if status < 0:
        return parked.pop(status)
    if status == RT_ZERO_DIVISION:
        return ZeroDivisionError(f"{name}: integer division by zero: the divisor contains 0")
    if status == RT_BAD_INDEX:
        return IndexError(f"{name}: an index is out of range")
    if status == RT_BAD_VALUE:
        return ValueError(f"{name}: an input is outside the domain of this op")
    if status == RT_NO_MEMORY:
        return MemoryError(f"{name}: cannot allocate working memory")
    return RuntimeError(f"{name}: the kernel returned the unknown status {status}")


cdef int64_t now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec * 1_000_000_000 + time.tv_nsec


cdef int check_signals() noexcept with gil:
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        return park_exception(error)
    return 0


cdef void fail(Job* job, int status) noexcept nogil:
    if not compare_and_swap(&job.status, 0, status) and status < 0:
        with gil:
            parked.pop(status, None)


cdef int interruption() noexcept nogil:
    """A status with which to give up, after Ctrl-C or a failure elsewhere. A long part asks often."""
    cdef Job* job = <Job*>own_job
    if job == NULL:
        return 0
    if is_caller and now() - job.checked > SIGNAL_NANOSECONDS:
        status = check_signals()
        job.checked = now()
        if status:
            fail(job, status)
    return ABANDONED if load(&job.status) else 0


cdef void drop_workspace(Seat* seat) noexcept nogil:
    free(seat.workspace)
    seat.workspace, seat.capacity = NULL, 0


cdef void work(Job* job, int me) noexcept nogil:
    """Run this thread's own parts, then whatever the others have not yet begun."""
    cdef int64_t part
    cdef int turn, status
    cdef Seat* seat
    cdef Seat* own = &job.seats[me]
    if job.workspace > own.capacity:
        drop_workspace(own)
        if posix_memalign(&own.workspace, 64, job.workspace):
            fail(job, RT_NO_MEMORY)
            return
        own.capacity = job.workspace
    for turn in range(job.threads):
        seat = &job.seats[(me + turn) % job.threads]
        while load(&seat.next) < seat.end and not interruption():
            part = fetch_add(&seat.next, 1)
            if part >= seat.end:
                break
            if job.backwards:
                part = seat.start + seat.end - 1 - part
            status = job.function(job.context, part, <char*>own.workspace)
            if status:
                fail(job, status)
    if own.capacity > KEPT_WORKSPACE:
        drop_workspace(own)


cdef inline bint spin(int64_t since) noexcept nogil:
    """One turn of a wait; false once it has lasted long enough to sleep instead."""
    cdef int64_t waited = now() - since
    if waited > YIELD_NANOSECONDS:
        sched_yield()
    return waited < SPIN_NANOSECONDS


def _serve(int me):
    global own_job
    cdef Seat* seat = &seats[me]
    cdef int64_t since
    with nogil:
        while True:
            since = now()
            while load(&seat.state) != INVITED:
                if not spin(since) and compare_and_swap(&seat.state, IDLE, ASLEEP):
                    PyThread_acquire_lock(seat.alarm, WAIT_LOCK)
                    since = now()
            if compare_and_swap(&seat.state, INVITED, WORKING):
                own_job = current_job
                work(current_job, me)
                exchange(&seat.state, IDLE)


cdef int parallel(part_function function, void* context, int64_t parts, int64_t workspace) noexcept nogil:
    """Call `function` for each part, and return the first bad status. The GIL must not be held.

    Each thread gets `workspace` bytes of its own. While another job has the pool, the caller works alone.
    """
    global own_job, is_caller
    cdef int threads = <int>min(parts, wanted, started)
    cdef Job job = Job(function, context, workspace, 0, threads, &seats[0], False, now())
    # A kernel or a signal handler may start a job in the middle of another.
    cdef void* outer_job = own_job
    cdef bint was_caller = is_caller
    if parts > 0:
        own_job, is_caller = &job, True
        share(&job, parts)
        own_job, is_caller = outer_job, was_caller
    return <int>job.status


cdef void share(Job* job, int64_t parts) noexcept nogil:
    global backwards, current_job
    cdef Seat alone
    cdef int i
    cdef int64_t since
    if not compare_and_swap(&busy, 0, 1):
        alone.next, alone.end, alone.workspace, alone.capacity = 0, parts, NULL, 0
        job.threads, job.seats = 1, &alone
        work(job, 0)
        drop_workspace(&alone)
        return
    current_job = job
    # Jobs take turns in direction, so that each begins with the data that the last left in cache.
    job.backwards = backwards = not backwards
    for i in range(job.threads):
        seats[i].start = seats[i].next = parts * i // job.threads
        seats[i].end = parts * (i + 1) // job.threads
    for i in range(1, job.threads):
        if exchange(&seats[i].state, INVITED) == ASLEEP:
            PyThread_release_lock(seats[i].alarm)
    work(job, 0)
    since = now()
    for i in range(1, job.threads):
        # A worker that has not woken yet is not waited for.
        if not compare_and_swap(&seats[i].state, INVITED, IDLE):
            while load(&seats[i].state) == WORKING:
                if not spin(since):
                    interruption()
    exchange(&busy, 0)


cdef int start_workers() except -1:
    """Start the threads that are wanted and not yet running; call this before releasing the GIL."""
    global started
    while started < wanted:
        seats[started].alarm = PyThread_allocate_lock()
        if seats[started].alarm == NULL:
            raise MemoryError("cannot allocate a lock for a worker thread")
        PyThread_acquire_lock(seats[started].alarm, WAIT_LOCK)
        _thread.start_new_thread(_serve, (started,))
        started += 1
    return 0


cdef int thread_count() noexcept nogil:
    return wanted


def get_num_threads():
    """The number of threads that large ops and compiled programs run on."""
    return wanted


def set_num_threads(count):
    """Run on `count` threads from now on. Results are the same bits at any count."""
    global wanted
    if not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"set_num_threads: expected 1 to {MAX_THREADS} threads, got {count}")
    wanted = count


def _default_count():
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        cpus = min(cpus, int(limit))
    return min(cpus, MAX_THREADS)


def _forget_workers():
    global busy, started
    memset(seats, 0, sizeof(seats))
    busy, started = 0, 1


wanted = _default_count()
os.register_at_fork(after_in_child=_forget_workers)
