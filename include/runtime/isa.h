/* Function attributes that compile one function for a wider instruction set than the build's.
 *
 * The features are those that the runtime tests before it picks a kernel's variant. Where there are
 * no variants, the attributes are empty.
 */
#ifndef RUNTIME_ISA_H
#define RUNTIME_ISA_H

#if defined(__x86_64__) && defined(__GNUC__)

#define RT_HAS_ISA_VARIANTS 1
#define RT_FEATURES_AVX2 "avx2,fma,bmi2"
#define RT_FEATURES_AVX512 RT_FEATURES_AVX2 ",avx512f,avx512vl,avx512dq,avx512bw"
#define RT_TARGET_AVX2 __attribute__((target(RT_FEATURES_AVX2)))

/* Left to themselves, both compilers may keep to 256-bit vectors. */
#ifdef __clang__
#define RT_TARGET_AVX512 __attribute__((target(RT_FEATURES_AVX512), min_vector_width(512)))
#else
#define RT_TARGET_AVX512 __attribute__((target(RT_FEATURES_AVX512 ",prefer-vector-width=512")))
#endif

#else

#define RT_HAS_ISA_VARIANTS 0
#define RT_TARGET_AVX2
#define RT_TARGET_AVX512

#endif

#endif
