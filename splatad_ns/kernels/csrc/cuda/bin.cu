// The pairs of tile and splat, a splat to a thread. Compiled with SENSOR defined as Camera or Lidar.
#include "../math/camera.h"
#include "../math/lidar.h"
#include "warp.cuh"
#include "wide.cuh"

namespace splatad {

using Sensor = SENSOR;
constexpr int kMostAlone = 32;  // tiles that a thread tests without its warp's help

// The places in the lists that one splat fills. In the run that only counts there are none, and `at` is the count.
struct Room {
    long long at, end;
    int splat;

    SPLAT_FN void put(const BinArgs& args, long long place, int tile) const {
        if (place >= end) return;
        if (args.narrow_tiles) args.narrow_tiles[place] = short(tile);
        else args.tiles[place] = tile;
        args.members[place] = splat;
    }
};

SPLAT_FN int area(const TileRange& range) { return (range.right - range.left + 1) * (range.bottom - range.top + 1); }

// A splat of the sky or the near road may cover thousands of tiles, and one thread would keep the whole GPU waiting.
// So the warp takes its large splats together, one after another. Every lane must make the call.
SPLAT_FN void find_tiles(const Camera& camera, const BinArgs& args, const Splat<float>& own, Room& room) {
    const TileRange range = camera.tiles_around(own);
    const bool drawn = own.cutoff >= 0.f, large = drawn && area(range) > kMostAlone;
    if (drawn && !large)
        for (int row = range.top; row <= range.bottom; ++row)
            for (int column = range.left; column <= range.right; ++column)
                if (touches<false>(own, camera.tile_box(float(column), float(row))))
                    room.put(args, room.at++, row * args.view.columns + column);

    const int lane = threadIdx.x % kWarp;
    for (unsigned todo = __ballot_sync(kWholeWarp, large); todo; todo &= todo - 1) {
        const int owner = __ffs(todo) - 1;
        const auto owners = [&](auto value) { return __shfl_sync(kWholeWarp, value, owner); };
        Room shared{owners(room.at), owners(room.end), owners(room.splat)};
        const TileRange around{owners(range.left), owners(range.right), owners(range.top), owners(range.bottom)};
        const Splat<float> s = load_wide<Splat, Camera::kFloats>(args.splats, shared.splat);
        for (int first = 0, across = around.right - around.left + 1; first < area(around); first += kWarp) {
            const int row = around.top + (first + lane) / across, column = around.left + (first + lane) % across;
            const bool met = row <= around.bottom && touches<false>(s, camera.tile_box(float(column), float(row)));
            const unsigned all = __ballot_sync(kWholeWarp, met);
            if (met) shared.put(args, shared.at + __popc(all & ((1u << lane) - 1)), row * args.view.columns + column);
            shared.at += __popc(all);
        }
        if (lane == owner) room.at = shared.at;
    }
}

SPLAT_FN void find_tiles(const Lidar&, const BinArgs& args, const Splat<float>& s, Room& room) {
    const View& view = args.view;
    const Vec2<float> size = extent(s);
    for (int row = 0; row < view.rows && s.cutoff >= 0.f; ++row) {
        const Box<float> band = load<Box>(view.boxes, 1 + row);
        if (!Lidar::meets_band(s, size, band)) continue;
        const Vec2<float> span = Lidar::azimuths_in_band(s, size, band);
        const int first = row * view.columns;
        const auto box = [&](int column) { return load<Box>(view.boxes, 1 + view.rows + first + column); };
        int column = 0;
        for (int left = view.columns; left > 1; left -= left / 2) {
            const Box<float> before = box(column + left / 2 - 1);
            column += before.middle.x + before.half.x < span.x ? left / 2 : 0;
        }
        for (; column < view.columns; ++column) {
            const Box<float> tile = box(column);
            if (tile.middle.x - tile.half.x > span.y) break;
            if (touches<true>(s, tile)) room.put(args, room.at++, first + column);
        }
    }
}

// Large splats are neighbours in depth, as the sky's are. A warp takes its splats in runs of four from all depths, so
// that no warp gets them all.
SPLAT_FN long long spread_rank() {
    constexpr int kRun = 4;
    const long long warps = gridDim.x * (kBlock / kWarp), warp = blockIdx.x * (kBlock / kWarp) + threadIdx.x / kWarp;
    const int lane = threadIdx.x % kWarp;
    return (lane / kRun * warps + warp) * kRun + lane % kRun;
}

// Runs twice: to count each splat's tiles, then to write them. The compiler may round the two runs differently,
// so the second keeps to the room that the first asked for, and fills what is left with a tile past the last.
extern "C" __global__ void __launch_bounds__(kBlock) bin(const BinArgs args) {
    const long long rank = spread_rank();
    const bool counting = !args.members;
    Room room{};
    Splat<float> s{};
    s.cutoff = -1.f;
    if (rank < args.count) {
        room.splat = int(args.order[rank]);
        s = load_wide<Splat, Sensor::kFloats>(args.splats, room.splat);
        if (!counting) room.at = rank > 0 ? args.ends[rank - 1] : 0, room.end = args.ends[rank];
    }
    find_tiles(Sensor(args.view), args, s, room);
    while (room.at < room.end) room.put(args, room.at++, args.view.rows * args.view.columns);
    if (counting && rank < args.count) args.ends[rank] = room.at;
}

}  // namespace splatad
