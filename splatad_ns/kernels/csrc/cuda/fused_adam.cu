// The Gaussians' fused Adam step, a chunk to a block. Threads take its floats in the order in which they lie in
// memory, and then a Gaussian each for the noise.
#include "../math/fused_adam.h"
#include "warp.cuh"

namespace splatad {

static_assert(kBlock == kChunk);

// Returns this thread's share of the penalty's terms.
template <class Penalty>
SPLAT_FN float step_group(const FusedAdamArgs& args, const AdamGroup& group, int begin, int end, Penalty penalty) {
    if (!group.gradients) return 0.f;
    const Adam adam(args, group);
    float terms = 0.f;
    for (long long at = (long long)begin * group.width + threadIdx.x; at < (long long)end * group.width; at += kBlock) {
        float first = group.first[at], second = group.second[at];
        const float value = group.values[at];
        const Vec2<float> term = penalty(value);
        group.values[at] = adam.step(args, value, group.gradients[at] + term.y, first, second);
        group.first[at] = first;
        group.second[at] = second;
        terms += term.x;
    }
    return terms;
}

extern "C" __global__ void __launch_bounds__(kBlock) adam_step(const FusedAdamArgs args) {
    __shared__ float warp_terms[kBlock / kWarp][2];
    const int begin = blockIdx.x * kChunk, end = args.count - begin < kChunk ? args.count : begin + kChunk;
    step_group(args, args.features, begin, end, NoPenalty{});
    step_group(args, args.means, begin, end, NoPenalty{});
    step_group(args, args.quats, begin, end, NoPenalty{});
    const float terms[2] = {step_group(args, args.opacities, begin, end, OpacityPenalty{args.opacity_weight}),
                            step_group(args, args.scales, begin, end, ScalePenalty{args.scale_weight})};
    const float sum = warp_sums(terms);
    if (threadIdx.x % (kWarp / 2) == 0) warp_terms[threadIdx.x / kWarp][threadIdx.x % kWarp / (kWarp / 2)] = sum;
    __syncthreads();
    if (threadIdx.x < 2) {
        float total = 0.f;
        for (int warp = 0; warp < kBlock / kWarp; ++warp) total += warp_terms[warp][threadIdx.x];
        args.penalties[2 * blockIdx.x + threadIdx.x] = total;
    }
    if (args.noise != 0.f && begin + int(threadIdx.x) < end) perturb(args, begin + threadIdx.x);
}

}  // namespace splatad
