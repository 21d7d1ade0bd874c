/* What the macros of loops.h expand to. Nothing here is public. */

#ifdef __cplusplus
#define RT_LINKAGE_ extern "C"
#else
#define RT_LINKAGE_
#endif

/* Forms of an op. Given T and its letter: arity, the types of x and of the result, and signature. */
#define RT_T_T_(T, t) 1, T, T, t "->" t
#define RT_TT_T_(T, t) 2, T, T, t t "->" t
#define RT_TTT_T_(T, t) 3, T, T, t t t "->" t
#define RT_TT_DOUBLE_(T, t) 2, T, double, t t "->d"
#define RT_T_BOOL_(T, t) 1, T, rt_bool, t "->?"
#define RT_TT_BOOL_(T, t) 2, T, rt_bool, t t "->?"
#define RT_BOOLTT_T_(T, t) 3, rt_bool, T, "?" t t "->" t

#define RT_APPLY_(macro, ...) macro(__VA_ARGS__)
#define RT_SIGNATURE_(arity, X, Out, signature) signature

#define RT_OP_(name, dtypes, body, form, text, ...)                                \
    dtypes(RT_DEFINE_, name, body, form, __VA_ARGS__)                              \
    static const rt_kernel rt_table_##name[] = {dtypes(RT_ENTRY_, name, form, text)}; \
    RT_EXPORT(name, rt_table_##name)

#define RT_DEFINE_(T, letter, highest, name, body, form, ...)            \
    RT_APPLY_(body, rt_##name##_##T, T, form(T, letter), __VA_ARGS__) \
    RT_VARIANTS(rt_##name##_##T)

#define RT_ENTRY_(T, letter, highest, name, form, text)              \
    {sizeof(rt_kernel), RT_APPLY_(RT_SIGNATURE_, form(T, letter)), \
     RT_LOOPS(rt_##name##_##T, highest), text},

#define RT_VARIANT_(loop, isa, target)                                    \
    target __attribute__((unused)) static int loop##_##isa(RT_LOOP_PARAMETERS) { \
        return loop(data, count, strides, context);                       \
    }

/* Declares x, y and z from three elements, and evaluates the expression as an Out. */
#define RT_EVALUATE_(result, X, Out, signature, first, second, third, expression)            \
    {                                                                                        \
        __attribute__((unused)) const X x = first;                                           \
        __attribute__((unused)) const T y = second, z = third;                               \
        const __typeof__(expression) value = expression; \
        result = signature[sizeof(signature) - 2] == '?' ? (Out)(value != 0) : (Out)value; \
    }

#define RT_SCOPE_(Type)                                                             \
    typedef Type T;                                                                 \
    __attribute__((unused)) const double *attributes = (const double *)context;     \
    int status = RT_OK;

/* A loop for any strides. The empty asm spares the compiler a futile attempt to vectorise it. */
#define RT_STRIDED_(loop, Type, arity, X, Out, signature, expression)                           \
    RT_INLINE int loop(RT_LOOP_PARAMETERS) {                                                    \
        RT_SCOPE_(Type)                                                                         \
        for (int64_t i = 0; i < count; i++) {                                                   \
            RT_EVALUATE_(RT_AT_(Out, arity), X, Out, signature, RT_AT_(X, 0),                   \
                         arity > 1 ? RT_AT_(T, 1) : 0, arity > 2 ? RT_AT_(T, 2) : 0, expression) \
            __asm__("");                                                                        \
        }                                                                                       \
        return status;                                                                          \
    }
#define RT_AT_(T, operand) (*(T *)(data[operand] + i * strides[operand]))

/* Bit i of the result says that input i is one repeated value; -1 if any operand is neither that
 * nor contiguous. */
RT_INLINE int rt_repeated_inputs_(const int64_t *strides, int arity, int64_t x, int64_t y, int64_t out) {
    int repeated = 0;
    for (int i = 0; i < arity; i++) {
        if (strides[i] == 0) repeated |= 1 << i;
        else if (strides[i] != (i ? y : x)) return -1;
    }
    return strides[arity] == out ? repeated : -1;
}

/* `repeated` is a constant in each inlined copy of loop_run, which is what lets it vectorise. */
#define RT_MAP_(loop, Type, arity, X, Out, signature, expression)                              \
    RT_STRIDED_(loop##_strided, Type, arity, X, Out, signature, expression)                    \
    RT_INLINE int loop##_run(char **data, int64_t count, const int repeated, void *context) {  \
        RT_SCOPE_(Type)                                                                        \
        const X *xs = (X *)data[0], x0 = *xs;                                                  \
        const T *ys = (T *)data[arity > 1], y0 = *ys;                                          \
        const T *zs = (T *)data[arity - 1], z0 = *zs;                                          \
        Out *out = (Out *)data[arity];                                                         \
        RT_INDEPENDENT for (int64_t i = 0; i < count; i++)                                     \
            RT_EVALUATE_(out[i], X, Out, signature, repeated & 1 ? x0 : xs[i],                 \
                         repeated & 2 ? y0 : ys[i], repeated & 4 ? z0 : zs[i], expression)     \
        return status;                                                                         \
    }                                                                                          \
    RT_INLINE int loop(RT_LOOP_PARAMETERS) {                                                   \
        if (count < 1) return RT_OK;                                                           \
        int repeated = rt_repeated_inputs_(strides, arity, sizeof(X), sizeof(Type), sizeof(Out)); \
        if (repeated == 0) return loop##_run(data, count, 0, context);                         \
        if (arity > 1 && repeated == 1) return loop##_run(data, count, 1, context);            \
        if (arity > 1 && repeated == 2) return loop##_run(data, count, 2, context);            \
        if (arity > 2 && repeated == 4) return loop##_run(data, count, 4, context);            \
        if (arity > 2 && repeated == 3) return loop##_run(data, count, 3, context);            \
        if (arity > 2 && repeated == 5) return loop##_run(data, count, 5, context);            \
        if (arity > 2 && repeated == 6) return loop##_run(data, count, 6, context);            \
        return loop##_strided(data, count, strides, context);                                  \
    }

/* lanes[j] = lanes[j] op source[j] for j < width. Unrolled early, it would not vectorise. */
#define RT_ABSORB_(unroll, source, width, signature, expression) \
    _Pragma(unroll) for (int j = 0; j < (width); j++)             \
        RT_EVALUATE_(lanes[j], T, T, signature, lanes[j], (source)[j], 0, expression)

/* Folds 2 * width lanes into width, then takes in that many more elements if they are there. */
#define RT_HALVE_(width, signature, expression)                    \
    if ((width) >= 1 && filled > (width)) {                        \
        RT_ABSORB_("GCC unroll 2", lanes + (width), width, signature, expression)  \
        if (count & (width)) {                                     \
            RT_ABSORB_("GCC unroll 2", run, width, signature, expression)          \
            run += (width);                                        \
        }                                                          \
    }

/* The number of lanes depends on T and the count alone, so every instruction set gives the same
 * bits. 256 bytes of them hide the latency of an addition. */
#define RT_FOLD_(loop, Type, arity, X, Out, signature, expression)                               \
    RT_MAP_(loop##_map, Type, arity, X, Out, signature, expression)                              \
    RT_INLINE int loop##_fold(Type *total, const Type *run, int64_t count, const int filled,     \
                              void *context) {                                                   \
        RT_SCOPE_(Type)                                                                          \
        T lanes[64];                                                                             \
        const T *end = run + count / filled * filled;                                            \
        memcpy(lanes, run, filled * sizeof(T));                                                  \
        for (run += filled; run < end; run += filled) RT_ABSORB_("GCC unroll 8", run, filled, signature, expression) \
        RT_HALVE_(32, signature, expression) RT_HALVE_(16, signature, expression)                \
        RT_HALVE_(8, signature, expression) RT_HALVE_(4, signature, expression)                  \
        RT_HALVE_(2, signature, expression) RT_HALVE_(1, signature, expression)                  \
        RT_EVALUATE_(*total, T, T, signature, *total, lanes[0], 0, expression)                   \
        return status;                                                                           \
    }                                                                                            \
    RT_INLINE int loop(RT_LOOP_PARAMETERS) {                                                     \
        const int many = sizeof(Type) == 8 ? 32 : 64, few = many / 4;                            \
        if (strides[2] != 0 || strides[0] != 0 || strides[1] != sizeof(Type) ||                  \
            data[0] != data[2] || count < few)                                                   \
            return loop##_map(data, count, strides, context);                                    \
        if (count < many) return loop##_fold((Type *)data[0], (Type *)data[1], count, few, context); \
        return loop##_fold((Type *)data[0], (Type *)data[1], count, many, context);              \
    }

/* Tries the quick loop on each block. That leaves NaN for an unusual element, and the cache line
 * around it is redone. An output that is also an input must survive the attempt, which then goes to
 * a scratch block. */
#define RT_GUARD_(loop, Type, arity, X, Out, signature, general, usual, quick)                   \
    RT_MAP_(loop##_general, Type, arity, X, Out, signature, general)                             \
    RT_MAP_(loop##_quick, Type, arity, X, Out, signature,                                        \
            (status |= !usual, quick * (usual ? (Out)1 : (Out)NAN)))                             \
    RT_INLINE int loop##_redo(char **data, int64_t count, const int64_t *strides, void *context) {\
        enum { LINE = 64 / sizeof(Out) };                                                        \
        int status = RT_OK;                                                                      \
        for (int64_t start = 0; start < count; start += LINE) {                                  \
            const int64_t length = count - start < LINE ? count - start : LINE;                  \
            const Out *out = (Out *)data[arity] + start;                                         \
            char *line[arity + 1];                                                               \
            int unusual = length < LINE;                                                         \
            if (!unusual) _Pragma("GCC unroll 1") for (int i = 0; i < LINE; i++) unusual |= out[i] != out[i];\
            for (int i = 0; i <= arity; i++) line[i] = data[i] + start * strides[i];             \
            if (unusual) status |= loop##_general(line, length, strides, context);               \
        }                                                                                        \
        return status;                                                                           \
    }                                                                                            \
    RT_INLINE int loop(RT_LOOP_PARAMETERS) {                                                     \
        enum { BLOCK = 512 };                                                                    \
        __attribute__((aligned(64))) Out scratch[BLOCK];                                         \
        const int in_place = data[arity] == data[0] || data[arity] == data[arity - 1];           \
        if (strides[arity] != sizeof(Out)) return loop##_general_strided(data, count, strides, context);\
        int status = RT_OK;                                                                      \
        for (int64_t start = 0; start < count && status == RT_OK; start += BLOCK) {              \
            const int64_t length = count - start < BLOCK ? count - start : BLOCK;                \
            char *block[arity + 1], *out = data[arity] + start * sizeof(Out);                    \
            for (int i = 0; i < arity; i++) block[i] = data[i] + start * strides[i];             \
            block[arity] = in_place ? (char *)scratch : out;                                     \
            if (loop##_quick(block, length, strides, context))                                   \
                status = loop##_redo(block, length, strides, context);                           \
            if (in_place) RT_INDEPENDENT                                                         \
                for (int64_t i = 0; i < length; i++) ((Out *)out)[i] = scratch[i];               \
        }                                                                                        \
        return status;                                                                           \
    }
