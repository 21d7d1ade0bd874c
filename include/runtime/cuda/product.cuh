/* Matrix products that are too small or too narrow for cuBLAS to pay, and that a graph can hold.
 *
 * One launch makes gridDim.z products of one shape, each a sum of terms A B. A block makes one tile
 * of one matrix of the batch. With gridDim.y above 1 it sums only its share of the depth, and
 * leaves that in a matrix of its own.
 */
namespace rt_products {

/* The words. Besides m, n and k, there are two batch axes and one more that is summed, j. */
enum { M, N, K, J, BATCH, TERMS, STEPS_PER_BLOCK, HEADER };
enum { ADDRESS, ROW, COLUMN, LAYER, OUTER, INNER, OPERAND }; /* for A, B and C; C's layer is the share */

template <typename T> RT_METHOD T multiply_add(T x, T y, T sum) {
    if constexpr (rt_is_float<T>) return rt_fma(x, y, sum);
    else return sum + x * y;
}

/* TILE x DEPTH elements of A or of B's transpose, four per thread, on their way to shared memory. */
template <typename T, int TILE, int DEPTH> struct Slab {
    T value[4];
    bool deep; /* neighbours in memory differ in k */

    RT_METHOD int row(int i) const { return deep ? index(i) / DEPTH : index(i) % TILE; }
    RT_METHOD int column(int i) const { return deep ? index(i) % DEPTH : index(i) / TILE; }
    static RT_METHOD int index(int i) { return threadIdx.x + i * RT_THREADS; }

    RT_METHOD void fetch(const T *corner, long long by_row, long long by_column, long long rows, long long columns) {
        deep = by_column == 1;
        RT_UNROLL for (int i = 0; i < 4; i++)
            value[i] = row(i) < rows && column(i) < columns ? corner[row(i) * by_row + column(i) * by_column] : T(0);
    }

    template <typename Rows> RT_METHOD void put(Rows shared) const {
        RT_UNROLL for (int i = 0; i < 4; i++) ((T *)shared[column(i)])[row(i)] = value[i];
    }
};

/* Each of 16 x 16 threads sums SIDE x SIDE elements of the tile. */
template <typename T, int SIDE, typename Arguments> RT_METHOD void multiply(const Arguments &p) {
    constexpr int TILE = 16 * SIDE, DEPTH = 4 * RT_THREADS / TILE;
    __shared__ rt_lanes<T, SIDE> left[DEPTH][17], right[DEPTH][17];
    const long long *words = p.words, m = words[M], n = words[N], k = words[K];
    const int terms = words[TERMS], product = HEADER + blockIdx.z * (2 * terms + 1) * OPERAND;
    const unsigned across = (n + TILE - 1) / TILE, down = (m + TILE - 1) / TILE;
    const unsigned matrix = blockIdx.x / across / down, batch = words[BATCH];
    const long long row = (long long)(blockIdx.x / across % down) * TILE, column = (long long)(blockIdx.x % across) * TILE;
    const auto corner = [&](int at, long long first_row, long long first_column, long long layer) {
        return p.template address<T>(at + ADDRESS) + first_row * words[at + ROW] + first_column * words[at + COLUMN] +
               layer * words[at + LAYER] + matrix / batch * words[at + OUTER] + matrix % batch * words[at + INNER];
    };

    /* A step is one slab of one layer of one term. The next is fetched while this one is summed. */
    const unsigned slabs = (k + DEPTH - 1) / DEPTH, layers = words[J], share = words[STEPS_PER_BLOCK];
    const unsigned first = blockIdx.y * share, all = slabs * layers * terms;
    const unsigned last = first + share < all ? first + share : all;
    Slab<T, TILE, DEPTH> a, b;
    int depth = 0;
    const auto fetch = [&](unsigned step) {
        const int at = product + (1 + 2 * (step / slabs / layers)) * OPERAND, other = at + OPERAND;
        const long long start = (long long)(step % slabs) * DEPTH, layer = step / slabs % layers;
        a.fetch(corner(at, row, start, layer), words[at + ROW], words[at + COLUMN], m - row, k - start);
        b.fetch(corner(other, column, start, layer), words[other + ROW], words[other + COLUMN], n - column, k - start);
        depth = k - start < DEPTH ? k - start : DEPTH;
    };

    const int down_tile = threadIdx.x / 16, across_tile = threadIdx.x % 16;
    T sums[SIDE * SIDE];
    RT_UNROLL for (int i = 0; i < SIDE * SIDE; i++) sums[i] = T(0);
    fetch(first);
    for (unsigned step = first; step < last; step++) {
        a.put(left), b.put(right);
        __syncthreads();
        const int filled = depth;
        if (step + 1 < last) fetch(step + 1);
        for (int group = 0; group < filled; group += 4) {
            RT_UNROLL for (int d = 0; d < 4; d++) {
                rt_lanes<T, SIDE> x = left[group + d][down_tile], y = right[group + d][across_tile];
                RT_UNROLL for (int i = 0; i < SIDE * SIDE; i++)
                    sums[i] = multiply_add(x[i / SIDE], y[i % SIDE], sums[i]);
            }
        }
        __syncthreads();
    }

    T *c = corner(product, row, column, blockIdx.y);
    RT_UNROLL for (int i = 0; i < SIDE * SIDE; i++) {
        const int y = down_tile * SIDE + i / SIDE, x = across_tile * SIDE + i % SIDE;
        if (y < m - row && x < n - column) c[y * words[product + ROW] + x * words[product + COLUMN]] = sums[i];
    }
}

} // namespace rt_products
