/* All that generated GPU kernels call. It needs no other library, so NVRTC compiles it quickly. */
#ifndef RUNTIME_CUDA_CUH
#define RUNTIME_CUDA_CUH

#ifndef __CUDACC_RTC__
#include "kernel.h"
#endif
#include "conversions.h"
#include "scalar.h"

#define RT_METHOD __device__ __forceinline__
#define RT_THREADS 256
#define RT_KERNEL extern "C" __global__ void __launch_bounds__(RT_THREADS)

#include "cuda/complex.cuh"
#include "cuda/dtypes.cuh"
#include "cuda/arguments.cuh"
#include "cuda/lanes.cuh"
#include "cuda/reduction.cuh"
#include "cuda/product.cuh"

#endif
