# For routines whose plain loops gain from wider vectors.

from cpython.pycapsule cimport PyCapsule_New

from runtime.plugin import INSTRUCTION_SET, INSTRUCTION_SETS

cdef extern from "runtime/vector.h":
    """
    /* Compiles the routine NAME, and all that it calls, once per instruction set. */
    #define VARIANT(NAME, ISA, TARGET)                                                       \\
        TARGET __attribute__((flatten)) static int NAME##_##ISA(                             \\
            char **data, const int64_t *sizes, int64_t part, int64_t parts) {                \\
            return NAME(data, sizes, part, parts);                                           \\
        }
    #define VARIANTS(NAME)                                                                   \\
        static int NAME(char **, const int64_t *, int64_t, int64_t);                         \\
        VARIANT(NAME, baseline, )                                                            \\
        VARIANT(NAME, avx2, RT_TARGET_AVX2)                                                  \\
        VARIANT(NAME, avx512, RT_TARGET_AVX512)                                              \\
        static void *NAME##_variants[] = {NAME##_baseline, NAME##_avx2, NAME##_avx512};
    """


cdef object widest(void** variants):
    """A capsule of the variant that this CPU runs."""
    return PyCapsule_New(variants[<int>INSTRUCTION_SETS.index(INSTRUCTION_SET)], NULL, NULL)
