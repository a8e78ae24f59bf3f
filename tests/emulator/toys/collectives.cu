// Small kernels, some of them wrong on purpose. All take the same arguments.
struct Arguments {
    const float* input;
    float* output;
    int count;
};

#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256) name(const Arguments a)

constexpr unsigned kAllLanes = 0xffffffff;

__device__ int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL(twice) {
    if (global_index() < a.count) a.output[global_index()] = 2 * __ldg(a.input + global_index());
}

// A template, since g++ places a template's variables differently from a function's.
template <int Size> __device__ float mirrored(float value) {
    __shared__ float staged[Size];
    staged[threadIdx.x] = value;
    __syncthreads();
    return staged[blockDim.x - 1 - threadIdx.x];
}

KERNEL(mirror) { a.output[global_index()] = mirrored<256>(a.input[global_index()]); }

// Thread `count` writes and its warp reads, with no __syncwarp between.
KERNEL(unsynchronised_broadcast) {
    __shared__ float value;
    if (threadIdx.x == a.count) value = a.input[0];
    a.output[threadIdx.x] = value;
}

// The last warp overwrites what the first has yet to read, unless a barrier stands between.
KERNEL(overwrite_early) {
    __shared__ float value;
    if (threadIdx.x == 0) value = 1;
    __syncthreads();
    for (int i = 0; i < 100; ++i) __syncwarp();
    a.output[threadIdx.x] = value;
    __syncwarp();
    if (threadIdx.x == blockDim.x - 1) value = 2;
}

KERNEL(read_before_writing) {
    __shared__ float values[32];
    a.output[global_index()] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = 1;
}

KERNEL(total) {
    float sum = global_index() < a.count ? a.input[global_index()] : 0;
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(kAllLanes, sum, step);
    if (threadIdx.x % 32 == 0) atomicAdd(a.output, sum);
}

// One column of the output for each operation.
KERNEL(exchange) {
    const float value = a.input[threadIdx.x];
    const bool positive = value > 0;
    float* out = a.output + threadIdx.x * a.count;
    *out++ = __shfl_sync(kAllLanes, value, 5);
    *out++ = __shfl_sync(kAllLanes, value, 1, 8);
    *out++ = __shfl_xor_sync(kAllLanes, value, 3);
    *out++ = __shfl_down_sync(kAllLanes, value, 2);
    *out++ = __shfl_up_sync(kAllLanes, value, 2, 16);
    *out++ = __popc(__ballot_sync(kAllLanes, positive));
    *out++ = __ffs(__ballot_sync(kAllLanes, positive));
    *out++ = __any_sync(kAllLanes, positive);
    *out++ = __all_sync(kAllLanes, positive);
    *out++ = __syncthreads_count(positive);
    *out++ = __syncthreads_or(positive);
    *out++ = __syncthreads_and(positive);
#if __CUDA_ARCH__ >= 800
    *out++ = __reduce_max_sync(kAllLanes, int(value));
    *out++ = __reduce_add_sync(threadIdx.x % 2 ? 0xaaaaaaaa : 0x55555555, int(value));
#endif
}

KERNEL(barrier_after_return) {
    if (threadIdx.x < 40) __syncthreads();
}

KERNEL(two_barriers) {
    if (threadIdx.x < 32)
        __syncthreads();
    else
        __syncthreads();
}

KERNEL(shuffle_in_branch) {
    if (threadIdx.x % 32 < 16) a.output[threadIdx.x] = __shfl_xor_sync(kAllLanes, 1.f, 1);
    __syncthreads();
}

KERNEL(mask_without_caller) { __syncwarp(0x0000ffff); }

KERNEL(misaligned_load) { *reinterpret_cast<float4*>(a.output) = *reinterpret_cast<const float4*>(a.input + 1); }

KERNEL(beyond_shared_array) { a.output[threadIdx.x] = mirrored<16>(0); }

KERNEL(wild_store) { reinterpret_cast<float*>(size_t(4096))[a.count] = 0; }

// Two of these together pass the limit on shared memory, which applies to each kernel alone.
KERNEL(roomy) { a.output[threadIdx.x] = mirrored<12 * 1024>(a.input[threadIdx.x]); }

#ifdef OVERSIZED
KERNEL(oversized) { a.output[threadIdx.x] = mirrored<12 * 1024 + 1>(a.input[threadIdx.x]); }
#endif
