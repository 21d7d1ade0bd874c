/* Conversions between all dtypes, and copies.
 *
 * Floats round to nearest, ties to even. A float that an integer cannot hold saturates, and NaN
 * becomes 0. Integers wrap. A complex number gives a real dtype its real part.
 */
#include <runtime/conversions.h>
#include <runtime/loops.h>

typedef uint16_t float16, bfloat16;
typedef struct { float real, imag; } complex64;
typedef struct { double real, imag; } complex128;

/* Each kind of dtype has a real part, an imaginary part, and a way to be made from them. */
#define REAL_OF_BOOL(x) ((x) != 0)
#define REAL_OF_INTEGER(x) (x)
#define REAL_OF_FLOAT(x) (x)
#define REAL_OF_FLOAT16(x) rt_widen_float16(x)
#define REAL_OF_BFLOAT16(x) rt_widen_bfloat16(x)
#define REAL_OF_COMPLEX(x) (x).real
#define IMAG_OF(x) \
    _Generic((x), complex64: ((float *)&(x))[1], complex128: ((double *)&(x))[1], default: 0)

#define IS_FLOAT(x) _Generic((x), float: 1, double: 1, default: 0)
#define AS_INTEGER(x) _Generic((x), float: 0, double: 0, default: (x))
#define AS_FLOAT(x) \
    _Generic((x), float: (x), double: rt_round_to_odd(x), default: rt_round_to_odd(RT_STICKY(AS_INTEGER(x))))

#define MAKE_BOOL(T, real, imag) ((real != 0) | (imag != 0))
#define MAKE_INTEGER(T, real, imag) (IS_FLOAT(real) ? RT_SATURATED(T, real) : (T)real)
#define MAKE_FLOAT(T, real, imag) (T) real
#define MAKE_FLOAT16(T, real, imag) rt_narrow_float16(AS_FLOAT(real))
#define MAKE_BFLOAT16(T, real, imag) rt_narrow_bfloat16(AS_FLOAT(real))
#define MAKE_COMPLEX(T, real, imag) (T){real, imag}

/* Each dtype's type, letter and kind, and whether it is common: such pairs get wide vectors. */
#define DTYPES(each, ...)                                                                     \
    each(rt_bool, "?", BOOL, 1, __VA_ARGS__)                                                  \
    each(int8_t, "b", INTEGER, 0, __VA_ARGS__) each(uint8_t, "B", INTEGER, 0, __VA_ARGS__)    \
    each(int16_t, "h", INTEGER, 0, __VA_ARGS__) each(uint16_t, "H", INTEGER, 0, __VA_ARGS__)  \
    each(int32_t, "i", INTEGER, 1, __VA_ARGS__) each(uint32_t, "I", INTEGER, 0, __VA_ARGS__)  \
    each(int64_t, "l", INTEGER, 1, __VA_ARGS__) each(uint64_t, "L", INTEGER, 0, __VA_ARGS__)  \
    each(float16, "e", FLOAT16, 1, __VA_ARGS__) each(bfloat16, "E", BFLOAT16, 1, __VA_ARGS__) \
    each(float, "f", FLOAT, 1, __VA_ARGS__) each(double, "d", FLOAT, 1, __VA_ARGS__)          \
    each(complex64, "F", COMPLEX, 1, __VA_ARGS__) each(complex128, "D", COMPLEX, 1, __VA_ARGS__)

/* A macro cannot expand inside itself, so the inner list is put off until PAIRS scans again. */
#define NOTHING()
#define LATER_DTYPES() DTYPES
#define RESCAN(...) __VA_ARGS__
#define TO_ALL(T, letter, kind, common, each) LATER_DTYPES NOTHING()()(each, T, letter, kind, common)
#define PAIRS(each) RESCAN(DTYPES(TO_ALL, each))

#define DEFINE(To, to, to_kind, to_common, From, from, from_kind, from_common)                 \
    RT_INLINE To convert_##From##_##To(From x) {                                               \
        const __auto_type real = REAL_OF_##from_kind(x);                                       \
        __attribute__((unused)) const __auto_type imag = IMAG_OF(x);                           \
        To result = MAKE_##to_kind(To, real, imag);                                            \
        if (from[0] == to[0]) memcpy(&result, &x, sizeof(To) < sizeof x ? sizeof(To) : sizeof x); \
        return result;                                                                         \
    }                                                                                          \
    RT_INLINE int cast_##From##_##To(RT_LOOP_PARAMETERS) {                                     \
        char *source = data[0], *target = data[1];                                             \
        const int64_t source_stride = strides[0], target_stride = strides[1];                  \
        if (source_stride == sizeof(From) && target_stride == sizeof(To)) {                    \
            RT_INDEPENDENT for (int64_t i = 0; i < count; i++)                                 \
                ((To *)target)[i] = convert_##From##_##To(((From *)source)[i]);                \
        } else if (from[0] == to[0] && source_stride == 0 && target_stride == sizeof(To) && count) { \
            const To value = convert_##From##_##To(*(From *)source);                           \
            for (int64_t i = 0; i < count; i++) ((To *)target)[i] = value;                     \
        } else {                                                                               \
            for (; count > 0; count--, source += source_stride, target += target_stride) {     \
                *(To *)target = convert_##From##_##To(*(From *)source);                        \
                __asm__("");                                                                   \
            }                                                                                  \
        }                                                                                      \
        return RT_OK;                                                                          \
    }                                                                                          \
    RT_VARIANTS(cast_##From##_##To)

#define ENTRY(To, to, to_kind, to_common, From, from, from_kind, from_common) \
    {sizeof(rt_kernel), from "->" to,                                       \
     RT_LOOPS(cast_##From##_##To, from_common && to_common ? RT_AVX512 : RT_BASELINE), NULL},

PAIRS(DEFINE)
static const rt_kernel kernels[] = {PAIRS(ENTRY)};
RT_EXPORT(cast, kernels)
