// Culling and projection, a Gaussian to a thread. Compiled with SENSOR defined as Camera or Lidar.
#include "../math/project.h"
#include "warp.cuh"

namespace splatad {

using Sensor = SENSOR;

extern "C" __global__ void __launch_bounds__(kBlock) cull(const CullArgs args) {
    const long long id = blockIdx.x * kBlock + threadIdx.x;
    if (id >= args.cloud.count) return;
    const Sensor sensor(args.view);
    const Gaussian<float> gaussian = load_gaussian(args.cloud, id);
    const Body<float> body = load_body(args.cloud, body_id(args.cloud, id));
    SPLAT_UNROLL
    for (int turn = 0; turn < Sensor::kTurns; ++turn)
        args.seen[id * Sensor::kTurns + turn] = may_see(sensor, gaussian, body, args.cloud.raw, float(turn)) &&
                                                all_finite(args.features + id * args.channels, args.channels);
}

extern "C" __global__ void __launch_bounds__(kBlock) project_forward(const ProjectArgs args) {
    const long long splat = blockIdx.x * kBlock + threadIdx.x;
    if (splat >= args.count) return;
    const int id = args.ids[2 * splat];
    const Body<float> body = load_body(args.cloud, body_id(args.cloud, id));
    const Splat<float> s =
        project(Sensor(args.view), load_gaussian(args.cloud, id), body, args.cloud.raw, float(args.ids[2 * splat + 1]));
    store<Splat, Sensor::kFloats>(args.splats, splat, s);
}

// Body 0, the static world, holds most Gaussians. Its gradient is summed over the block before it goes to memory.
extern "C" __global__ void __launch_bounds__(kBlock) project_backward(const ProjectArgs args) {
    __shared__ float warp_totals[kBlock / kWarp][kWarp];
    const long long splat = blockIdx.x * kBlock + threadIdx.x;
    float v_world[kWarp] = {};
    if (splat < args.count && load<Splat, Sensor::kFloats>(args.splats, splat).cutoff >= 0.f) {
        const int id = args.ids[2 * splat], body = body_id(args.cloud, id);
        const Splat<float> v_splat = load<Splat, Sensor::kFloats>(args.v_splats, splat);
        Gaussian<float> v_gaussian;
        Body<float> v_body;
        project_vjp(Sensor(args.view), load_gaussian(args.cloud, id), load_body(args.cloud, body), args.cloud.raw,
                    float(args.ids[2 * splat + 1]), v_splat, v_gaussian, v_body);
        add_gradient(args, id, v_gaussian, [](float* to, float value) {
            if constexpr (Sensor::kTurns > 1) atomicAdd(to, value);
            else *to = value;
        });
        SPLAT_UNROLL
        for (int i = 0; i < kFields<Body>; ++i) {
            if (body == 0) v_world[i] = fields(v_body)[i];
            else atomicAdd(args.v_bodies + body * kFields<Body> + i, fields(v_body)[i]);
        }
    }
    warp_totals[threadIdx.x / kWarp][threadIdx.x % kWarp] = warp_sums(v_world);
    __syncthreads();
    if (threadIdx.x < kFields<Body>) {
        float total = 0.f;
        for (int warp = 0; warp < kBlock / kWarp; ++warp) total += warp_totals[warp][threadIdx.x];
        atomicAdd(args.v_bodies + threadIdx.x, total);
    }
}

}  // namespace splatad
