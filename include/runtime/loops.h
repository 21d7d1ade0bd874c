/* Turns one scalar expression into the loops of an elementwise op, and exports their table.
 *
 *     #include <runtime/loops.h>
 *
 *     RT_UNARY(bump, RT_FLOATS, rt_exp(-x * x))
 *     RT_BINARY(share, RT_INTEGERS, y == 0 ? rt_fail(RT_ZERO_DIVISION) : x / y)
 *
 * Python finds these as NativeLibrary(module).bump and .share. An expression may use
 *
 *     x, y, z        the operands
 *     T              their type; write (T)0.1, or float32 is computed in double
 *     attributes[i]  the op's attributes, as doubles
 *     rt_fail(code)  0, and the loop will return that status
 *     scalar.h       rt_exp, rt_tanh and the like, which vectorise where libm's would not
 *
 * Its text is kept too, so one that uses nothing else also runs on a GPU.
 * Compile with -O3 -fno-math-errno -fno-trapping-math -ffp-contract=off -fwrapv.
 */
#ifndef RUNTIME_LOOPS_H
#define RUNTIME_LOOPS_H

#include <stddef.h>
#include <string.h>

#include "isa.h"
#include "kernel.h"
#include "scalar.h"

typedef uint8_t rt_bool; /* 0 or 1; C's own bool hardly vectorises */
typedef float _Complex rt_complex64;
typedef double _Complex rt_complex128;

/* Lists of dtypes, narrower first. An entry is a type, its letter, and the highest instruction set
 * worth compiling it for. */
#define RT_BOOLS(each, ...) each(rt_bool, "?", RT_AVX512, __VA_ARGS__)
#define RT_INTEGERS(each, ...)                                                                \
    each(int8_t, "b", RT_BASELINE, __VA_ARGS__) each(uint8_t, "B", RT_BASELINE, __VA_ARGS__)   \
    each(int16_t, "h", RT_BASELINE, __VA_ARGS__) each(uint16_t, "H", RT_BASELINE, __VA_ARGS__) \
    each(int32_t, "i", RT_AVX2, __VA_ARGS__) each(uint32_t, "I", RT_BASELINE, __VA_ARGS__)     \
    each(int64_t, "l", RT_AVX2, __VA_ARGS__) each(uint64_t, "L", RT_BASELINE, __VA_ARGS__)
#define RT_FLOATS(each, ...) \
    each(float, "f", RT_AVX512, __VA_ARGS__) each(double, "d", RT_AVX512, __VA_ARGS__)
#define RT_COMPLEXES(each, ...) \
    each(rt_complex64, "F", RT_BASELINE, __VA_ARGS__) each(rt_complex128, "D", RT_BASELINE, __VA_ARGS__)
#define RT_BITS(...) RT_BOOLS(__VA_ARGS__) RT_INTEGERS(__VA_ARGS__)
#define RT_NUMBERS(...) RT_INTEGERS(__VA_ARGS__) RT_FLOATS(__VA_ARGS__)
#define RT_REALS(...) RT_BOOLS(__VA_ARGS__) RT_NUMBERS(__VA_ARGS__)

/* Ops from T to T. */
#define RT_UNARY(name, dtypes, ...) \
    RT_OP_(name, dtypes, RT_MAP_, RT_T_T_, #__VA_ARGS__, (__VA_ARGS__))
#define RT_BINARY(name, dtypes, ...) \
    RT_OP_(name, dtypes, RT_MAP_, RT_TT_T_, #__VA_ARGS__, (__VA_ARGS__))
#define RT_TERNARY(name, dtypes, ...) \
    RT_OP_(name, dtypes, RT_MAP_, RT_TTT_T_, #__VA_ARGS__, (__VA_ARGS__))

/* Ops from T to bool, and from a bool x and two T to T. */
#define RT_PREDICATE(name, dtypes, ...) \
    RT_OP_(name, dtypes, RT_MAP_, RT_T_BOOL_, #__VA_ARGS__, (__VA_ARGS__))
#define RT_COMPARISON(name, dtypes, ...) \
    RT_OP_(name, dtypes, RT_MAP_, RT_TT_BOOL_, #__VA_ARGS__, (__VA_ARGS__))
#define RT_SELECTION(name, dtypes, ...) \
    RT_OP_(name, dtypes, RT_MAP_, RT_BOOLTT_T_, #__VA_ARGS__, (__VA_ARGS__))

/* Ops from two T to float64. */
#define RT_BINARY_TO_DOUBLE(name, dtypes, ...) \
    RT_OP_(name, dtypes, RT_MAP_, RT_TT_DOUBLE_, #__VA_ARGS__, (__VA_ARGS__))

/* A binary op that is associative and commutative, and so reduces in vector lanes. */
#define RT_ASSOCIATIVE(name, dtypes, ...) \
    RT_OP_(name, dtypes, RT_FOLD_, RT_TT_T_, #__VA_ARGS__, (__VA_ARGS__))

/* Ops on floats whose `general` expression is slow, while `quick` vectorises, and has the same value
 * wherever `usual` holds. */
#define RT_GUARDED_UNARY(name, dtypes, general, usual, quick) \
    RT_OP_(name, dtypes, RT_GUARD_, RT_T_T_, #general, (general), (usual), (quick))
#define RT_GUARDED_BINARY(name, dtypes, general, usual, quick) \
    RT_OP_(name, dtypes, RT_GUARD_, RT_TT_T_, #general, (general), (usual), (quick))
#define RT_GUARDED_BINARY_TO_DOUBLE(name, dtypes, general, usual, quick) \
    RT_OP_(name, dtypes, RT_GUARD_, RT_TT_DOUBLE_, #general, (general), (usual), (quick))

/* Exports an array of rt_kernel as rt_kernels_NAME. */
#define RT_EXPORT(name, kernels)                                                    \
    RT_LINKAGE_ __attribute__((visibility("default"))) const rt_kernels rt_kernels_##name = { \
        sizeof(rt_kernels), RT_ABI_VERSION, sizeof(kernels) / sizeof(rt_kernel), kernels};

/* Defines a loop per instruction set from an inline function with the signature of an rt_loop.
 * RT_LOOPS lists them for an rt_kernel; those above `highest` are never compiled. */
#if RT_HAS_ISA_VARIANTS
#define RT_VARIANTS(loop) \
    RT_VARIANT_(loop, baseline, ) RT_VARIANT_(loop, avx2, RT_TARGET_AVX2) \
    RT_VARIANT_(loop, avx512, RT_TARGET_AVX512)
#define RT_LOOPS(loop, highest)                                  \
    {loop##_baseline, (highest) >= RT_AVX2 ? loop##_avx2 : NULL, \
     (highest) >= RT_AVX512 ? loop##_avx512 : NULL}
#else
#define RT_VARIANTS(loop) RT_VARIANT_(loop, baseline, )
#define RT_LOOPS(loop, highest) {loop##_baseline, NULL, NULL}
#endif

#define RT_LOOP_PARAMETERS char **data, int64_t count, const int64_t *strides, void *context

/* Goes before a `for` whose output may be identical to an input, but overlaps in no other way. */
#ifdef __clang__
#define RT_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define RT_INDEPENDENT _Pragma("GCC ivdep")
#endif

#include "loops/expand.h"

#endif
