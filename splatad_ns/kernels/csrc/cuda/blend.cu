// A camera's blending, a tile to a block and a ray to a thread. Compiled with SENSOR and CHANNELS defined.
// The block brings its list into shared memory in batches. Each warp then tests 32 splats at once against the
// bounds of its own rays, and blends only those that reach it.
#include "../math/blend.h"
#include "warp.cuh"
#include "wide.cuh"

namespace splatad {

using Sensor = SENSOR;
constexpr int kChannels = CHANNELS;
constexpr int kThreads = kMaxTileRays;
constexpr int kBatch = kThreads / 2;
static_assert(!Sensor::kLidar && kThreads == kBlock && kChannels <= kMaxChannels);

// Rows of an odd number of float4s, so that neighbouring lanes reach different banks.
template <int kCount>
struct __align__(16) Row {
    float values[((kCount + 3) / 4 | 1) * 4];
};

// A thread's place in a batch leads to a splat, and that to a Gaussian.
struct Entry {
    int splat, gaussian;
};

SPLAT_FN Entry entry_of(const BlendArgs& args, int first, int count) {
    const int k = threadIdx.x % kBatch;
    if (k >= count) return {-1, -1};
    const int splat = args.lists[first + k];
    return {splat, threadIdx.x >= kThreads - kBatch ? args.ids[2ll * splat] : -1};
}

struct Batch {
    Row<Sensor::kFloats> splats[kBatch];
    Row<kChannels> features[kBatch];
    int splat_ids[kBatch], gaussian_ids[kBatch];

    // One half of the block fetches splats and the other their features.
    SPLAT_FN void fetch(const BlendArgs& args, const Entry& entry) {
        const int k = threadIdx.x % kBatch;
        if (entry.splat >= 0 && threadIdx.x < kBatch) {
            const long long splat = splat_ids[k] = entry.splat;
            copy_floats<Sensor::kFloats>(splats[k].values, args.splats + splat * Sensor::kFloats);
        }
        if (entry.gaussian >= 0) {
            const long long gaussian = gaussian_ids[k] = entry.gaussian;
            copy_floats<kChannels>(features[k].values, args.features + gaussian * kChannels);
        }
    }

    SPLAT_FN Splat<float> splat(int k) const { return load<Splat, Sensor::kFloats>(splats[k].values, 0); }

    // A bit for each of the 32 splats from `first` on that reaches the box.
    SPLAT_FN unsigned reaching(const Box<float>& box, int first, int count) const {
        const int k = first + threadIdx.x % kWarp;
        return __ballot_sync(kWholeWarp, k < count && touches<false>(splat(k), box));
    }
};

SPLAT_FN Box<float> warp_box(const Ray<float>& ray) {
    Ray<float> low, high;
    SPLAT_UNROLL
    for (int i = 0; i < kFields<Ray>; ++i) {
        fields(low)[i] = -warp_max(-fields(ray)[i]);
        fields(high)[i] = warp_max(fields(ray)[i]);
    }
    return box_between(low, high);
}

extern "C" __global__ void __launch_bounds__(kThreads) blend_forward(const BlendArgs args) {
    __shared__ Batch batch;
    const int tile = blockIdx.x, begin = args.offsets[tile], length = args.offsets[tile + 1] - begin;
    Walk<float> walk;
    const long long id = start_walk(Sensor(args.view), args, tile, threadIdx.x, walk);
    const Box<float> box = warp_box(walk.ray);
    __align__(16) float blended[kChannels] = {};

    Entry entry = entry_of(args, begin, length);
    for (int start = 0; start < length; start += kBatch) {
        if (__syncthreads_and(walk.stop <= start)) break;  // also: no warp still reads the batch before
        const int count = at_most(length - start, kBatch);
        batch.fetch(args, entry);
        entry = entry_of(args, begin + start + kBatch, length - start - kBatch);  // so that their waits overlap
        __syncthreads();
        for (int first = 0; first < count && __any_sync(kWholeWarp, walk.stop > start + first); first += kWarp) {
            for (unsigned todo = batch.reaching(box, first, count); todo; todo &= todo - 1) {
                const int k = first + __ffs(todo) - 1;
                const Splat<float> s = batch.splat(k);
                const float weight =
                    blend<Sensor>(s, float(start + k), alpha_at<Sensor>(s, walk.ray), is_scored(args), walk);
                SPLAT_UNROLL
                for (int c = 0; c < kChannels; ++c) blended[c] += weight * batch.features[k].values[c];
            }
        }
    }

    if (id < 0) return;
    copy_floats<kChannels>(args.blended + id * kChannels, blended);
    store<Sums>(args.sums, id, walk.sums);
    args.stops[id] = walk.stop;
}

// Sums a splat's gradients over the warp, and has each lane add one of them to memory.
SPLAT_FN void add_gradients(const BlendArgs& args, const Batch& batch, int k, const Splat<float>& v_splat, float weight,
                            const float (&v_blended)[kChannels]) {
    constexpr int kUsed = Sensor::kGradients + kChannels, kCount = kUsed <= 16 ? 16 : 32;
    float values[kCount] = {};
    SPLAT_UNROLL
    for (int i = 0; i < Sensor::kGradients; ++i) values[i] = fields(v_splat)[i];
    SPLAT_UNROLL
    for (int c = 0; c < kChannels; ++c) values[Sensor::kGradients + c] = weight * v_blended[c];
    const float sum = warp_sums(values);
    const int lane = threadIdx.x % kWarp, i = lane / (kWarp / kCount);
    if (lane % (kWarp / kCount) != 0 || i >= kUsed) return;
    atomicAdd(i < Sensor::kGradients
                  ? args.v_splats + (long long)batch.splat_ids[k] * Sensor::kFloats + i
                  : args.v_features + (long long)batch.gaussian_ids[k] * kChannels + (i - Sensor::kGradients),
              sum);
}

// The most that fit a multiprocessor without spills. Left to itself, the compiler spills to fit more.
constexpr int kResidentBlocks = __CUDA_ARCH__ < 900 ? 3 : 4;

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) blend_backward(const BlendArgs args) {
    __shared__ Batch batch;
    const int tile = blockIdx.x, begin = args.offsets[tile], length = args.offsets[tile + 1] - begin;
    WalkBack<float> back;
    const long long id = start_walk_back(Sensor(args.view), args, tile, threadIdx.x, back);
    const Box<float> box = warp_box(back.walk.ray);
    const int warp_stop = int(warp_max(back.walk.stop));
    __align__(16) float v_blended[kChannels] = {};
    if (id >= 0) copy_floats<kChannels>(v_blended, args.v_blended + id * kChannels);

    for (int start = (length + kBatch - 1) / kBatch * kBatch - kBatch; start >= 0; start -= kBatch) {
        if (__syncthreads_and(warp_stop <= start)) continue;  // also: no warp still reads the batch before
        const int fetched = at_most(length - start, kBatch), count = at_most(warp_stop - start, fetched);
        batch.fetch(args, entry_of(args, begin + start, fetched));
        __syncthreads();
        for (int first = kBatch - kWarp; first >= 0; first -= kWarp) {
            for (unsigned todo = batch.reaching(box, first, count); todo;) {
                const int bit = kWarp - 1 - __clz(todo), k = first + bit;
                todo ^= 1u << bit;
                const Splat<float> s = batch.splat(k);
                const float place = float(start + k), alpha = alpha_at<Sensor>(s, back.walk.ray);
                if (!__any_sync(kWholeWarp, alpha > 0.f && back.walk.stop > place)) continue;
                float v_weight = 0.f;
                SPLAT_UNROLL
                for (int c = 0; c < kChannels; ++c) v_weight += v_blended[c] * batch.features[k].values[c];
                Splat<float> v_splat{};
                const float weight = blend_vjp<Sensor>(s, place, alpha, v_weight, back, v_splat);
                add_gradients(args, batch, k, v_splat, weight, v_blended);
            }
        }
    }
}

}  // namespace splatad
