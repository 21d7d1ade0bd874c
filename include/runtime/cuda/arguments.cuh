/* What a kernel is launched with. Sizes, strides and scalars are arguments, never source. */

/* Memory that all kernels share; they run one after another. It starts as zeros. */
struct rt_workspace {
    unsigned status, unused[1023];
    unsigned arrivals[1024]; /* blocks that have finished their part of a reduction */
    unsigned char partials[1];
};

/* An operand's word is its address, or its value if it is a scalar. A graph's arguments are frozen,
 * so there the top 16 bits pick an entry of `table`, and the rest is an offset from that address.
 */
template <int COUNT> struct rt_arguments {
    const long long *table;
    rt_workspace *workspace;
    long long words[COUNT];

    template <typename T> RT_METHOD T *address(int at) const {
        const long long word = words[at];
        return (T *)__cvta_global_to_generic(table ? table[word >> 48] + (word & 0xffffffffffffLL) : word);
    }

    template <typename T> RT_METHOD T scalar(int at) const { return unpacked<T>(at, table != nullptr); }
    template <typename T> RT_METHOD T constant(int at) const { return unpacked<T>(at, false); }

    template <typename T> RT_METHOD T unpacked(int at, bool in_table) const {
        long long parts[(sizeof(T) + 7) / 8];
        RT_UNROLL for (int i = 0; i < (int)(sizeof parts / 8); i++)
            parts[i] = in_table ? table[words[at + i] >> 48] : words[at + i];
        T value;
        memcpy(&value, parts, sizeof value);
        return value;
    }

    /* Divides `index` by the size at `at`, and returns the remainder. In 32 bits it multiplies by
     * the inverse in the next word (Granlund and Montgomery, 1994). */
    RT_METHOD int peel(int &index, int at) const {
        const unsigned whole = index, inverse = (unsigned)words[at + 1], shift = words[at + 1] >> 32;
        index = (__umulhi(whole, inverse) + whole) >> shift;
        return whole - index * (unsigned)words[at];
    }

    RT_METHOD long long peel(long long &index, int at) const {
        const long long whole = index;
        index = whole / words[at];
        return whole - index * words[at];
    }

    /* Of all failures, that of the op with the highest word at `at` is kept: the earliest one. */
    RT_METHOD void report(int status, int at) const {
        if (status) atomicMax(&workspace->status, (unsigned)words[at] << 8 | status);
    }
};
