// Projection on the CPU, a Gaussian to a lane.
#pragma once

#include <vector>

#include "batch.h"

namespace splatad {

template <class Sensor>
void project_forward(const ProjectArgs& args, int threads) {
    const Sensor sensor(args.view);
#pragma omp parallel num_threads(threads)
    {
        Batch batch;
#pragma omp for schedule(static)
        for (long long first = 0; first < args.count; first += kLanes) {
            const auto splat = [&](int lane) { return std::min(first + lane, args.count - 1ll); };
            const Lanes turns = batch.load(args, splat);
            const Splat<Lanes> splats = project(sensor, batch.gaussians, batch.bodies, args.gaussians.raw, turns);
            store_rows<Sensor::kFloats>(fields(splats),
                                        [&](int lane) { return args.splats + splat(lane) * Sensor::kFloats; });
        }
    }
}

// Adds the first `lanes` gradients to their bodies' sums.
SPLAT_FN void add_body_gradients(double* sums, const Batch& batch, const Body<Lanes>& v_body, int lanes) {
    if (batch.one_body && lanes == kLanes) {
        SPLAT_UNROLL
        for (int first = 0; first < kBodyFloats; first += kLanes) {
            const Lanes total = lane_sums([&](int i) { return i < kBodyFloats ? fields(v_body)[i] : 0.f; }, first);
            for (int i = first; i < std::min(first + kLanes, kBodyFloats); ++i)
                sums[batch.body_ids[0] * kBodyFloats + i] += total.v[i - first];
        }
        return;
    }
    for (int lane = 0; lane < lanes; ++lane)
        for (int i = 0; i < kBodyFloats; ++i)
            sums[batch.body_ids[lane] * kBodyFloats + i] += fields(v_body)[i].v[lane];
}

template <class Sensor>
void project_backward(const ProjectArgs& args, int threads) {
    const Sensor sensor(args.view);
    // Each slice sums the bodies' gradients by itself, a cache line away from the next.
    const size_t body_floats = size_t(args.gaussians.body_count) * kBodyFloats, stride = body_floats + 8;
    std::vector<double> v_bodies(threads * stride);
    // The appearances of one Gaussian stay in one slice, since they add to the same gradient.
    const auto boundary = [&](int slice) {
        long long at = (long long)args.count * slice / threads;
        while (at > 0 && at < args.count && args.ids[2 * at] == args.ids[2 * at - 2]) ++at;
        return at;
    };
    const auto add = [](float* to, float value) { *to += value; };
#pragma omp parallel for num_threads(threads)
    for (int slice = 0; slice < threads; ++slice) {
        Batch batch;
        for (long long next = boundary(slice), end = boundary(slice + 1); next < end;) {
            int lanes = 0, splats[kLanes];
            for (; lanes < kLanes && next < end; ++next) {
                splats[lanes] = int(next);
                lanes += load<Splat, Sensor::kFloats>(args.splats, next).cutoff >= 0.f;
            }
            if (lanes == 0) break;
            std::fill(splats + lanes, splats + kLanes, splats[0]);
            const auto splat = [&](int lane) { return splats[lane]; };
            const Lanes turns = batch.load(args, splat);
            Gaussian<Lanes> v_gaussians;
            Body<Lanes> v_body;
            project_vjp(sensor, batch.gaussians, batch.bodies, args.gaussians.raw, turns,
                        gather<Splat, Sensor::kFloats>(args.v_splats, splat), v_gaussians, v_body);
            for (int lane = 0; lane < lanes; ++lane)
                add_gradient(args, args.ids[2ll * splats[lane]], get_lane(v_gaussians, lane), add);
            add_body_gradients(&v_bodies[slice * stride], batch, v_body, lanes);
        }
    }
    for (int slice = 0; slice < threads; ++slice)
        for (size_t i = 0; i < body_floats; ++i) args.v_bodies[i] += float(v_bodies[slice * stride + i]);
}

}  // namespace splatad
