// Culling and projection on the CPU, a Gaussian to a lane.
#pragma once

#include <omp.h>

#include <algorithm>
#include <vector>

#include "lanes.h"

#include "../math/project.h"

namespace splatad {

// A vector's worth of Gaussians with their bodies. Most neighbours share a body, so a lane keeps its last one.
struct Batch {
    Gaussian<Lanes> gaussians{};
    Body<Lanes> bodies{};
    Lanes turns{};
    int body_ids[kLanes];

    Batch() { std::fill_n(body_ids, kLanes, -1); }

    SPLAT_FN void set(int lane, const Cloud& cloud, int id, int turn) {
        set_lane(gaussians, lane, load_gaussian(cloud, id));
        turns.v[lane] = float(turn);
        const int body = body_id(cloud, id);
        if (body != body_ids[lane]) set_lane(bodies, lane, load_body(cloud, body));
        body_ids[lane] = body;
    }

    SPLAT_FN void set(int lane, const ProjectArgs& args, long long splat) {
        set(lane, args.cloud, args.ids[2 * splat], args.ids[2 * splat + 1]);
    }
};

template <class Sensor>
void cull(const CullArgs& args, int threads) {
    const Sensor sensor(args.view);
#pragma omp parallel num_threads(threads)
    {
        Batch batch;
#pragma omp for schedule(static, 256)
        for (int first = 0; first < args.cloud.count; first += kLanes) {
            const int lanes = std::min(kLanes, args.cloud.count - first);
            for (int lane = 0; lane < lanes; ++lane) batch.set(lane, args.cloud, first + lane, 0);
            uint64_t seen[Sensor::kTurns], any = 0;
            SPLAT_UNROLL
            for (int turn = 0; turn < Sensor::kTurns; ++turn)
                any |= seen[turn] = bits(may_see(sensor, batch.gaussians, batch.bodies, args.cloud.raw, Lanes(turn)));
            for (int lane = 0; lane < lanes; ++lane) {
                const long long id = first + lane;
                const bool usable = (any >> lane & 1) && all_finite(args.features + id * args.channels, args.channels);
                for (int turn = 0; turn < Sensor::kTurns; ++turn)
                    args.seen[id * Sensor::kTurns + turn] = usable & (seen[turn] >> lane);
            }
        }
    }
}

template <class Sensor>
void project_forward(const ProjectArgs& args, int threads) {
    const Sensor sensor(args.view);
#pragma omp parallel num_threads(threads)
    {
        Batch batch;
#pragma omp for schedule(static)
        for (int first = 0; first < args.count; first += kLanes) {
            const int lanes = std::min(kLanes, args.count - first);
            for (int lane = 0; lane < lanes; ++lane) batch.set(lane, args, first + lane);
            const Splat<Lanes> splats = project(sensor, batch.gaussians, batch.bodies, args.cloud.raw, batch.turns);
            for (int lane = 0; lane < lanes; ++lane)
                store<Splat, Sensor::kFloats>(args.splats, first + lane,
                                              get_lane<Splat, Sensor::kFloats>(splats, lane));
        }
    }
}

template <class Sensor>
void project_backward(const ProjectArgs& args, int threads) {
    const Sensor sensor(args.view);
    // Each slice sums the bodies' gradients by itself, a cache line away from the next.
    const size_t body_floats = size_t(args.cloud.body_count) * kFields<Body>, stride = body_floats + 8;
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
        Splat<Lanes> v_splats{};
        for (long long next = boundary(slice), end = boundary(slice + 1); next < end;) {
            int lanes = 0, ids[kLanes];
            for (; lanes < kLanes && next < end; ++next) {
                if (load<Splat, Sensor::kFloats>(args.splats, next).cutoff < 0.f) continue;
                batch.set(lanes, args, next);
                set_lane<Splat, Sensor::kGradients>(v_splats, lanes, load<Splat, Sensor::kFloats>(args.v_splats, next));
                ids[lanes++] = args.ids[2 * next];
            }
            Gaussian<Lanes> v_gaussians;
            Body<Lanes> v_body;
            project_vjp(sensor, batch.gaussians, batch.bodies, args.cloud.raw, batch.turns, v_splats, v_gaussians,
                        v_body);
            for (int lane = 0; lane < lanes; ++lane) {
                add_gradient(args, ids[lane], get_lane(v_gaussians, lane), add);
                double* sum = &v_bodies[slice * stride + batch.body_ids[lane] * kFields<Body>];
                for (int i = 0; i < kFields<Body>; ++i) sum[i] += fields(v_body)[i].v[lane];
            }
        }
    }
    for (int slice = 0; slice < threads; ++slice)
        for (size_t i = 0; i < body_floats; ++i) args.v_bodies[i] += float(v_bodies[slice * stride + i]);
}

}  // namespace splatad
