// Culling and projection, a Gaussian to a thread. Compiled with SENSOR defined as Camera, LensCamera or Lidar.
#include "../math/cull.h"
#include "warp.cuh"
#include "wide.cuh"

namespace splatad {

using Sensor = SENSOR;

static_assert(kBlock == kChunk);

extern "C" __global__ void __launch_bounds__(kBlock) cull(const CullArgs args) {
    const long long id = blockIdx.x * kBlock + threadIdx.x;
    if (id >= args.gaussians.count) return;
    const Sensor sensor(args.view);
    bool seen[Sensor::kTurns] = {}, some = false;
    if (!misses_chunk(sensor, args, blockIdx.x)) {
        const Body<float> body = load_body(args.gaussians, body_id(args.gaussians, id));
        find_turns(sensor, load_gaussian(args.gaussians, id), body, args.gaussians.raw, seen);
    }
    SPLAT_UNROLL
    for (int turn = 0; turn < Sensor::kTurns; ++turn) some |= seen[turn];
    const bool usable = some && all_finite(args.features + id * args.channels, args.channels);
    SPLAT_UNROLL
    for (int turn = 0; turn < Sensor::kTurns; ++turn) args.seen[id * Sensor::kTurns + turn] = seen[turn] && usable;
}

extern "C" __global__ void __launch_bounds__(kBlock) project_forward(const ProjectArgs args) {
    const long long splat = blockIdx.x * kBlock + threadIdx.x;
    if (splat >= args.count) return;
    const int id = args.ids[2 * splat];
    const Body<float> body = load_body(args.gaussians, body_id(args.gaussians, id));
    const Splat<float> s = project(Sensor(args.view), load_gaussian(args.gaussians, id), body, args.gaussians.raw,
                                   float(args.ids[2 * splat + 1]));
    store_wide<Splat, Sensor::kFloats>(args.splats, splat, s);
}

// An actor's gradient is summed over the warp before it goes to memory, and that of body 0, the static world, over
// the block.
extern "C" __global__ void __launch_bounds__(kBlock) project_backward(const ProjectArgs args) {
    __shared__ float warp_totals[kBlock / kWarp][kWarp];
    const long long splat = blockIdx.x * kBlock + threadIdx.x;
    int body = -1;
    Body<float> v_body{};
    if (splat < args.count && load<Splat, Sensor::kFloats>(args.splats, splat).cutoff >= 0.f) {
        const int id = args.ids[2 * splat];
        body = body_id(args.gaussians, id);
        const Splat<float> v_splat = load_wide<Splat, Sensor::kFloats>(args.v_splats, splat);
        Gaussian<float> v_gaussian;
        project_vjp(Sensor(args.view), load_gaussian(args.gaussians, id), load_body(args.gaussians, body),
                    args.gaussians.raw, float(args.ids[2 * splat + 1]), v_splat, v_gaussian, v_body);
        add_gradient(args, id, v_gaussian, [](float* to, float value) {
            if constexpr (Sensor::kTurns > 1) atomicAdd(to, value);
            else *to = value;
        });
    }
    const int lane = threadIdx.x % kWarp;
    float world_total = 0.f;
    for (unsigned todo = __ballot_sync(kWholeWarp, body >= 0); todo;) {
        const int current = __shfl_sync(kWholeWarp, body, __ffs(todo) - 1);
        todo &= ~__ballot_sync(kWholeWarp, body == current);
        float values[kWarp] = {};
        SPLAT_UNROLL
        for (int i = 0; i < kBodyFloats; ++i) values[i] = body == current ? fields(v_body)[i] : 0.f;
        const float total = warp_sums(values);
        if (current == 0) world_total = total;
        else if (lane < kBodyFloats) atomicAdd(args.v_bodies + current * kBodyFloats + lane, total);
    }
    warp_totals[threadIdx.x / kWarp][lane] = world_total;
    __syncthreads();
    if (threadIdx.x < kBodyFloats) {
        float total = 0.f;
        for (int warp = 0; warp < kBlock / kWarp; ++warp) total += warp_totals[warp][threadIdx.x];
        atomicAdd(args.v_bodies + threadIdx.x, total);
    }
}

}  // namespace splatad
