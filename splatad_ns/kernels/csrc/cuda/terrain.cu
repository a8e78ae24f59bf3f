// Terrain, a ray to a thread. A warp takes a patch of 8 by 4 rays, which mostly meet the same packets. Threads share
// nothing, and each writes only its own ray's outputs.
#include "../math/terrain_surface.h"
#include "../math/terrain_trace.h"
#include "warp.cuh"

namespace splatad::terrain {

// Blocks are small, since one holds its registers until its slowest ray ends. Six of them leave a thread 168.
constexpr int kThreads = 64, kLeastBlocks = 6;

extern "C" __global__ void __launch_bounds__(kThreads, kLeastBlocks) trace_terrain(const TerrainArgs args) {
    const int rows = args.height < 4 ? 1 : 4, columns = kWarp / rows, across = (args.width + columns - 1) / columns;
    const int patch = blockIdx.x * (kThreads / kWarp) + threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
    const int row = patch / across * rows + lane / columns, column = patch % across * columns + lane % columns;
    if (row >= args.height || column >= args.width) return;

    const long long count = (long long)args.width * args.height, place = (long long)row * args.width + column;
    const auto vector = [&](const float* planes) {
        return Vec3<float>{planes[place], planes[place + count], planes[place + 2 * count]};
    };
    const Beam<float> ray = beam_of(vector(args.origins), vector(args.directions));
    const Nearest<float> nearest = trace(args, ray, args.guesses ? args.guesses[place] : args.far);
    const bool met = nearest.packet != kNoPacket;
    args.distances[place] = met ? nearest.hit.distance : 0.f;
    if (args.steps) args.steps[place] = nearest.steps;
    if (!args.surfaces) return;
    const Surface<float> surface = met ? surface_of(args, int(nearest.packet), ray, nearest.hit) : no_surface<float>();
    SPLAT_UNROLL
    for (int i = 0; i < kFields<Surface>; ++i) args.surfaces[i * count + place] = fields(surface)[i];
}

}  // namespace splatad::terrain
