// What NVRTC has built in, for g++. The compile step handles __global__ and __launch_bounds__.
#pragma once

#include "arithmetic.h"
#include "runtime.h"

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDA_ARCH__ 900

#define __host__
#define __device__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define offsetof(type, member) __builtin_offsetof(type, member)

// A block's fibers run on one host thread, so they share these. It also gathers a kernel's shared variables, and
// nothing else, into one segment, which the driver measures and poisons.
#define __shared__ thread_local

using size_t = decltype(sizeof(0));
constexpr int warpSize = 32;
extern "C" int printf(const char* format, ...);
extern "C" void* memcpy(void* to, const void* from, size_t bytes);

#define EMULATOR_VECTORS(T, name)                                      \
    struct alignas(8) name##2 { T x, y; };                             \
    struct alignas(16) name##4 { T x, y, z, w; };                      \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }         \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
struct float3 { float x, y, z; };
struct int3 { int x, y, z; };
EMULATOR_VECTORS(float, float)
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(unsigned, uint)

template <typename T> T __ldg(const T* address) { return *address; }
inline void __threadfence() {}
inline void __threadfence_block() {}

// Fibers switch only at barriers and warp operations, so a plain update is atomic.
#define EMULATOR_ATOMIC(name, T, updated) \
    inline T name(T* address, T value) {  \
        const T old = *address;           \
        ++emulator::counts.atomics;       \
        *address = updated;               \
        return old;                       \
    }
#define EMULATOR_INTEGER_ATOMICS(T)                \
    EMULATOR_ATOMIC(atomicAdd, T, old + value)     \
    EMULATOR_ATOMIC(atomicMax, T, max(old, value)) \
    EMULATOR_ATOMIC(atomicMin, T, min(old, value)) \
    EMULATOR_ATOMIC(atomicOr, T, old | value)      \
    EMULATOR_ATOMIC(atomicExch, T, value)
EMULATOR_INTEGER_ATOMICS(int)
EMULATOR_INTEGER_ATOMICS(unsigned)
EMULATOR_INTEGER_ATOMICS(unsigned long long)
EMULATOR_ATOMIC(atomicAdd, float, old + value)
EMULATOR_ATOMIC(atomicAdd, double, old + value)
// CUDA has no atomicMax for floats; this stops a call from compiling here and failing under NVRTC.
float atomicMax(float*, float) = delete;

inline float counted_exp2f(float x) {
    ++emulator::exponentials;
    return exp2f(x);
}
#define exp2f counted_exp2f

namespace emulator {

inline unsigned thread_rank() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
inline unsigned block_size() { return blockDim.x * blockDim.y * blockDim.z; }
inline int lane() { return thread_rank() % warpSize; }

template <typename T> T shuffle(unsigned mask, T value, int source_lane, Site site) {
    static_assert(sizeof(T) <= sizeof(long), "only scalars can be shuffled");
    long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof(T));
    bits = meet_warp(Operation::shuffle, mask, bits, source_lane, site);
    __builtin_memcpy(&value, &bits, sizeof(T));
    return value;
}

template <typename Arguments> void call(void (*kernel)(Arguments), const void* arguments) {
    Arguments copy;  // the caller's struct need not have the alignment that the kernel's declares
    __builtin_memcpy(&copy, arguments, sizeof(copy));
    kernel(copy);
}

// The first argument of __launch_bounds__.
constexpr unsigned max_threads(unsigned threads = 1024, unsigned = 0) { return threads; }

// As a default argument, this is the place of the call.
constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }

}  // namespace emulator

#define EMULATOR_SITE emulator::Site site = emulator::here()

inline void __syncthreads(EMULATOR_SITE) { emulator::meet_block(false, site); }
inline int __syncthreads_count(int predicate, EMULATOR_SITE) { return emulator::meet_block(predicate, site); }
inline int __syncthreads_or(int predicate, EMULATOR_SITE) { return emulator::meet_block(predicate, site) != 0; }
inline int __syncthreads_and(int predicate, EMULATOR_SITE) { return emulator::meet_block(!predicate, site) == 0; }

inline void __syncwarp(unsigned mask = ~0u, EMULATOR_SITE) {
    emulator::meet_warp(emulator::Operation::sync, mask, 0, 0, site);
}
inline unsigned __ballot_sync(unsigned mask, int predicate, EMULATOR_SITE) {
    return emulator::meet_warp(emulator::Operation::ballot, mask, predicate != 0, 0, site);
}
inline int __any_sync(unsigned mask, int predicate, EMULATOR_SITE) { return __ballot_sync(mask, predicate, site) != 0; }
inline int __all_sync(unsigned mask, int predicate, EMULATOR_SITE) { return !__ballot_sync(mask, !predicate, site); }

#define EMULATOR_REDUCTION(name, operation)                                               \
    inline int name(unsigned mask, int value, EMULATOR_SITE) {                            \
        return emulator::meet_warp(emulator::Operation::operation, mask, value, 0, site); \
    }                                                                                     \
    inline unsigned name(unsigned mask, unsigned value, EMULATOR_SITE) {                  \
        return emulator::meet_warp(emulator::Operation::operation, mask, value, 0, site); \
    }
EMULATOR_REDUCTION(__reduce_max_sync, maximum)
EMULATOR_REDUCTION(__reduce_min_sync, minimum)
EMULATOR_REDUCTION(__reduce_add_sync, sum)

// `width` splits the warp into segments. A lane whose source lies beyond its segment keeps its own value.
template <typename T> T __shfl_sync(unsigned mask, T value, int source, int width = warpSize, EMULATOR_SITE) {
    return emulator::shuffle(mask, value, (emulator::lane() & -width) | (source & (width - 1)), site);
}
template <typename T> T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize, EMULATOR_SITE) {
    const unsigned lane = emulator::lane();
    return emulator::shuffle(mask, value, lane % width >= delta ? lane - delta : lane, site);
}
template <typename T> T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize, EMULATOR_SITE) {
    const unsigned lane = emulator::lane();
    return emulator::shuffle(mask, value, lane % width + delta < unsigned(width) ? lane + delta : lane, site);
}
template <typename T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize, EMULATOR_SITE) {
    const int lane = emulator::lane(), source = (lane ^ flip) % warpSize;
    return emulator::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane, site);
}
