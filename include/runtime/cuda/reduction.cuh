/* Combining the threads' totals, in an order that the sizes alone decide.
 *
 * A block works on several results, with a power of two of threads for each. The gridDim.y blocks of
 * a column share the same results: each leaves a partial total, and the last to arrive adds them up.
 */
struct rt_team {
    int members, results; /* threads per result, and results per block */
    int member, result;   /* this thread's */
    int spacing;          /* between the threads of one result */

    /* `adjacent` says that the terms of one result are neighbours in memory. */
    RT_METHOD rt_team(int log2_members, bool adjacent) {
        members = 1 << log2_members, results = RT_THREADS >> log2_members;
        spacing = adjacent ? 1 : results;
        member = adjacent ? threadIdx.x & (members - 1) : threadIdx.x / results;
        result = adjacent ? threadIdx.x >> log2_members : threadIdx.x & (results - 1);
    }

    /* The total of all members, in member 0. Every thread of the block must call this. */
    template <typename T, typename Combine> RT_METHOD T total(T own, Combine combine) const {
        __shared__ T totals[RT_THREADS];
        for (int half = members / 2; half; half /= 2) {
            if (member >= half && member < 2 * half) totals[threadIdx.x] = own;
            __syncthreads();
            if (member < half) own = combine(own, totals[threadIdx.x + half * spacing]);
        }
        __syncthreads();
        return own;
    }

    template <typename T> RT_METHOD T &partial(rt_workspace *workspace, long long start, int block) const {
        return ((T *)(workspace->partials + start))[(blockIdx.x * gridDim.y + block) * results + result];
    }

    /* Whether all other blocks of the column have left their partials. It resets the count. */
    RT_METHOD bool is_last(rt_workspace *workspace) const {
        __shared__ bool last;
        __threadfence();
        __syncthreads();
        if (threadIdx.x == 0) last = atomicInc(&workspace->arrivals[blockIdx.x], gridDim.y - 1) == gridDim.y - 1;
        __syncthreads();
        __threadfence();
        return last;
    }

    template <typename T, typename Combine>
    RT_METHOD T grand_total(T own, Combine combine, rt_workspace *workspace, long long start) const {
        _Pragma("unroll 8") for (int block = member; block < (int)gridDim.y; block += members)
            own = combine(own, partial<T>(workspace, start, block));
        return total(own, combine);
    }
};
