/* Complex numbers as pairs of reals, which the macros of loops.h cannot express. */
#include <runtime/loops.h>

/* A loop whose inputs x and y have `parts` reals each, and whose output has `out_parts`. The strides
 * are constants in each inlined copy of the run, which is what lets those vectorise. */
#define LOOP(name, T, arity, parts, out_parts, real, imag)                                       \
    RT_INLINE int name##_run(char **data, int64_t count, int64_t by_x, int64_t by_y, int64_t by) { \
        char *xs = data[0], *ys = data[arity - 1], *outs = data[arity];                          \
        RT_INDEPENDENT for (int64_t i = 0; i < count; i++) {                                     \
            __attribute__((unused)) const T *x = (T *)(xs + i * by_x), *y = (T *)(ys + i * by_y); \
            const T first = real, second = imag;                                                 \
            ((T *)(outs + i * by))[0] = first;                                                   \
            if (out_parts == 2) ((T *)(outs + i * by))[1] = second;                              \
        }                                                                                        \
        return RT_OK;                                                                            \
    }                                                                                            \
    RT_INLINE int name(RT_LOOP_PARAMETERS) {                                                     \
        const int64_t in = parts * sizeof(T), out = out_parts * sizeof(T);                       \
        const int64_t by_x = strides[0], by_y = strides[arity - 1], by = strides[arity];         \
        if (by == out && by_x == in && by_y == in) return name##_run(data, count, in, in, out);  \
        if (by == out && by_x == in && by_y == 0) return name##_run(data, count, in, 0, out);    \
        if (by == out && by_x == 0 && by_y == in) return name##_run(data, count, 0, in, out);    \
        for (int64_t i = 0; i < count; i++) { /* one by one, since a reduction reads its result */ \
            char *element[] = {data[0] + i * by_x, data[arity - 1] + i * by_y, NULL};            \
            element[arity] = data[arity] + i * by;                                               \
            name##_run(element, 1, 0, 0, 0);                                                     \
        }                                                                                        \
        return RT_OK;                                                                            \
    }                                                                                            \
    RT_VARIANTS(name)

#define OP(name, narrow, wide, ...)                                                \
    LOOP(name##_float, float, __VA_ARGS__) LOOP(name##_double, double, __VA_ARGS__) \
    static const rt_kernel name##_table[] = {                                      \
        {sizeof(rt_kernel), narrow, RT_LOOPS(name##_float, RT_AVX512), NULL},      \
        {sizeof(rt_kernel), wide, RT_LOOPS(name##_double, RT_AVX512), NULL}};      \
    RT_EXPORT(name, name##_table)

OP(imag, "F->f", "D->d", 1, 2, 1, x[1], 0)
OP(from_parts, "ff->F", "dd->D", 2, 1, 2, x[0], y[0])
OP(conj, "F->F", "D->D", 1, 2, 2, x[0], -x[1])
OP(negative, "F->F", "D->D", 1, 2, 2, -x[0], -x[1])
OP(multiply, "FF->F", "DD->D", 2, 2, 2, x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0])
