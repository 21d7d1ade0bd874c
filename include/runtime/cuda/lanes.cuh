/* Moving the few elements that one thread works on at a time. */

template <typename T, int LANES> struct alignas(LANES * sizeof(T) < 16 ? LANES * sizeof(T) : 16) rt_lanes {
    T lane[LANES];

    RT_METHOD T &operator[](int i) { return lane[i]; }

    /* Consecutive elements move in one vector instruction, if the first `is_aligned`. */
    static RT_METHOD bool is_aligned(const T *start) {
        return (unsigned long long)start % alignof(rt_lanes) == 0;
    }
    RT_METHOD void load(const T *start) { *this = *(const rt_lanes *)start; }
    RT_METHOD void store(T *start) const { *(rt_lanes *)start = *this; }

    template <typename Index> RT_METHOD void gather(const T *start, const Index *offsets) {
        RT_UNROLL for (int i = 0; i < LANES; i++) lane[i] = start[offsets[i]];
    }
    template <typename Index> RT_METHOD void scatter(T *start, const Index *offsets) const {
        RT_UNROLL for (int i = 0; i < LANES; i++) start[offsets[i]] = lane[i];
    }
};
