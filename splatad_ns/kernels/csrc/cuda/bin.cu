// The pairs of tile and splat, a splat to a thread. Compiled with SENSOR defined as Camera or Lidar.
#include "../math/camera.h"
#include "../math/lidar.h"
#include "warp.cuh"

namespace splatad {

using Sensor = SENSOR;

// Runs twice: to count each splat's tiles, then to write them. The compiler may round the two runs differently,
// so the second keeps to the room that the first asked for, and fills what is left with a tile past the last.
extern "C" __global__ void __launch_bounds__(kBlock) bin(const BinArgs args) {
    const long long rank = blockIdx.x * kBlock + threadIdx.x;
    if (rank >= args.count) return;
    const int splat = int(args.order[rank]);
    const Splat<float> s = load<Splat, Sensor::kFloats>(args.splats, splat);
    long long at = args.tiles && rank > 0 ? args.ends[rank - 1] : 0;
    const long long end = args.tiles ? args.ends[rank] : 0;
    const auto write = [&](int tile) {
        if (at < end) {
            args.tiles[at] = tile;
            args.members[at] = splat;
        }
        ++at;
    };
    if (s.cutoff >= 0.f) Sensor(args.view).for_each_tile(s, write);
    while (at < end) write(args.view.rows * args.view.columns);
    if (!args.tiles) args.ends[rank] = at;
}

}  // namespace splatad
