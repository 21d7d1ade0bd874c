/* Lets a C++ compiler for the host build CUDA source. grid.cpp runs the kernels. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#define __CUDACC__
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __shared__ static /* blocks run one at a time */

struct Triple { unsigned x, y, z; };
extern Triple threadIdx, blockIdx, gridDim;
void __syncthreads();

inline void *__cvta_global_to_generic(size_t address) { return (void *)address; }
inline void __threadfence() {}
inline unsigned __umulhi(unsigned x, unsigned y) { return (uint64_t)x * y >> 32; }
inline uint64_t __umul64hi(uint64_t x, uint64_t y) { return (unsigned __int128)x * y >> 64; }
inline void atomicMax(unsigned *at, unsigned value) { *at = value > *at ? value : *at; }
inline unsigned atomicInc(unsigned *at, unsigned limit) {
    const unsigned old = *at;
    *at = old >= limit ? 0 : old + 1;
    return old;
}

#include <runtime/cuda.cuh>
