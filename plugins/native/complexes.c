/* Between complex numbers and their parts. These change the dtype, so they use the ABI directly. */
#include <runtime/loops.h>

#define AT(T, operand) ((T *)(data[operand] + i * strides[operand]))
#define LOOPS(T)                                                       \
    static int imag_##T(RT_LOOP_PARAMETERS) {                          \
        for (int64_t i = 0; i < count; i++) *AT(T, 1) = AT(T, 0)[1];   \
        return RT_OK;                                                  \
    }                                                                  \
    static int from_parts_##T(RT_LOOP_PARAMETERS) {                    \
        for (int64_t i = 0; i < count; i++) {                          \
            AT(T, 2)[0] = *AT(T, 0);                                   \
            AT(T, 2)[1] = *AT(T, 1);                                   \
        }                                                              \
        return RT_OK;                                                  \
    }

LOOPS(float)
LOOPS(double)

static const rt_kernel imag[] = {
    {sizeof(rt_kernel), "F->f", {imag_float}, NULL},
    {sizeof(rt_kernel), "D->d", {imag_double}, NULL},
};
static const rt_kernel from_parts[] = {
    {sizeof(rt_kernel), "ff->F", {from_parts_float}, NULL},
    {sizeof(rt_kernel), "dd->D", {from_parts_double}, NULL},
};
RT_EXPORT(imag, imag)
RT_EXPORT(from_parts, from_parts)
