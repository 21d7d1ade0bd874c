/* Walks a kernel's grid on the host. Each thread of a block is a fiber, which yields at a barrier. */
#undef _FORTIFY_SOURCE /* it forbids jumps between stacks */
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

struct Triple { unsigned x, y, z; } threadIdx, blockIdx, gridDim;
enum { THREADS = 256, STACK = 1 << 18, WAITING = 1, DONE = 2 };

static jmp_buf walker, fibers[THREADS];
static void (*kernel)(const void *);
static const void *arguments;

static void pause(int state) {
    if (!_setjmp(fibers[threadIdx.x])) _longjmp(walker, state);
}

void __syncthreads() { pause(WAITING); }

static void fiber() {
    for (;;) pause(DONE), kernel(arguments);
}

static int resume(ucontext_t *fresh) {
    if (const int state = _setjmp(walker)) return state;
    if (fresh) setcontext(fresh);
    _longjmp(fibers[threadIdx.x], 1);
}

static __attribute__((constructor)) void make_fibers() {
    for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = {malloc(STACK), 0, STACK};
        makecontext(&context, fiber, 0);
        resume(&context);
    }
}

/* Threads and blocks run `backwards` or forwards, so that a race changes the result. It returns 1 if
 * only some threads of a block reach a barrier. */
extern "C" int walk(void (*entry)(const void *), const void *given, const Triple *grid, int has_barriers,
                    int backwards) {
    kernel = entry, arguments = given, gridDim = *grid;
    const unsigned long blocks = (unsigned long)grid->x * grid->y * grid->z;
    for (unsigned long turn = 0; turn < blocks; turn++) {
        const unsigned long block = backwards ? blocks - 1 - turn : turn;
        blockIdx = {unsigned(block % grid->x), unsigned(block / grid->x % grid->y), unsigned(block / grid->x / grid->y)};
        for (int states = WAITING; states != DONE;) {
            states = 0;
            for (unsigned thread = 0; thread < THREADS; thread++) {
                threadIdx.x = backwards ? THREADS - 1 - thread : thread;
                states |= has_barriers ? resume(0) : (kernel(arguments), DONE);
            }
            if (states == (WAITING | DONE)) return 1;
        }
    }
    return 0;
}
