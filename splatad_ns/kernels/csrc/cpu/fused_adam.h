// The Gaussians' fused Adam step on the CPU, a chunk at a time, so that the noise finds them in the cache.
#pragma once

#include "rows.h"

#include "../math/fused_adam.h"

namespace splatad {

// Returns the sum of the penalty's terms.
template <class Penalty>
SPLAT_FN float step_group(const FusedAdamArgs& args, const AdamGroup& group, int begin, int end, Penalty penalty) {
    if (!group.gradients) return 0.f;
    const Adam adam(args, group);
    Lanes terms = 0.f;
    const auto step = [&](long long at, int lanes) SPLAT_LAMBDA {
        Lanes first = load_first(group.first + at, lanes), second = load_first(group.second + at, lanes);
        const Lanes value = load_first(group.values + at, lanes);
        const Vec2<Lanes> term = penalty(value);
        const Lanes gradient = load_first(group.gradients + at, lanes) + term.y;
        store_first(group.values + at, adam.step(args, value, gradient, first, second), lanes);
        store_first(group.first + at, first, lanes);
        store_first(group.second + at, second, lanes);
        return term.x;
    };
    long long at = (long long)begin * group.width;
    const long long stop = (long long)end * group.width;
    for (; at + kLanes <= stop; at += kLanes) terms = terms + step(at, kLanes);
    for (; at < stop; ++at) terms.v[0] += step(at, 1).v[0];
    return lane_sums([&](int) { return terms; }, 0).v[0];
}

inline void adam_step(const FusedAdamArgs& shared, int threads) {
#pragma omp parallel for num_threads(threads) schedule(dynamic, 64)
    for (int begin = 0; begin < shared.count; begin += kChunk) {
        const FusedAdamArgs args = shared;  // a copy, which the stores below cannot alias
        const int end = std::min(args.count, begin + kChunk);
        for (const AdamGroup& group : {args.features, args.means, args.quats})
            step_group(args, group, begin, end, NoPenalty{});
        float* penalties = args.penalties + 2 * (begin / kChunk);
        penalties[0] = step_group(args, args.opacities, begin, end, OpacityPenalty{args.opacity_weight});
        penalties[1] = step_group(args, args.scales, begin, end, ScalePenalty{args.scale_weight});
        for (int id = begin; id < end && args.noise != 0.f; ++id) perturb(args, id);
    }
}

}  // namespace splatad
