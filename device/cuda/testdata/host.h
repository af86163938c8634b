// Makes fold.cu plain C++. Its threads never talk to each other, so they can run one after another.
#include <vector_types.h>

#undef __device__
#undef __global__
#undef __forceinline__
#define __device__
#define __global__
#define __forceinline__ inline

static dim3 gridDim, blockDim;
static uint3 blockIdx, threadIdx;

#include "../fold.cu"
