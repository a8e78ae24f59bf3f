// What blending does in both directions on the CPU. A tile's rays are cut into packets of one vector each, and its
// list into pages. A splat visits only the packets that its ellipse touches.
#pragma once

#include "memory.h"
#include "rows.h"

#include "../math/blend.h"

namespace splatad {

constexpr int kMaxPackets = kMaxTileRays / kLanes;

// The bounds of a packet's rays.
SPLAT_FN Box<float> packet_box(const Ray<Lanes>& rays) {
    Ray<float> low, high;
    SPLAT_UNROLL
    for (int i = 0; i < kFields<Ray>; ++i) {
        fields(low)[i] = -lane_max(-fields(rays)[i]);
        fields(high)[i] = lane_max(fields(rays)[i]);
    }
    return box_between(low, high);
}

// Some neighbouring splats of a tile's list, and their features.
template <class Sensor, int kChannels>
struct Page {
    static constexpr int kLength = 64;

    const BlendArgs& args;
    const int* const members;
    const int length;
    const long long last_pair = args.offsets[args.view.rows * args.view.columns] - 1;
    int start, count;
    Splat<Lanes> in_lanes[kLength / kLanes];
    float features[kLength][kChannels];

    Page(const BlendArgs& a, int tile)
        : args(a), members(a.lists + a.offsets[tile]), length(a.offsets[tile + 1] - a.offsets[tile]) {}

    SPLAT_FN void turn_to(int first) {
        start = first, count = std::min(kLength, length - first);
        for (int k = 0; k < count; ++k) {
            const float* row = args.features + (long long)gaussian(k) * args.channels;
            SPLAT_UNROLL
            for (int c = 0; c < kChannels; c += kLanes)
                store_first(features[k] + c, load_first(row + c, std::clamp(args.channels - c, 0, kLanes)),
                            std::min(kLanes, kChannels - c));
        }
        for (int k = 0; k < count; k += kLanes)
            in_lanes[k / kLanes] =
                gather<Splat, Sensor::kFloats>(args.splats,
                                               [&](int lane) { return member(std::min(k + lane, count - 1)); });
    }

    // Splats and features lie all over memory, so each is asked for a page before its use, even in the next tile's
    // list. Calls are spread through the page's work: in one burst they would wait for each other.
    SPLAT_FN void look_ahead(int k, int direction) const {
        const long long at = members - args.lists + start + k;
        const auto member_after = [&](int pages) -> long long {
            return args.lists[std::clamp(at + direction * pages * kLength, 0ll, last_pair)];
        };
        __builtin_prefetch(args.ids + 2 * member_after(2));
        prefetch_row(args.splats, member_after(1), Sensor::kFloats);
        prefetch_row(args.features, args.ids[2 * member_after(1)], args.channels);
    }

    SPLAT_FN int member(int k) const { return members[start + k]; }
    SPLAT_FN int gaussian(int k) const { return args.ids[2ll * member(k)]; }
    SPLAT_FN Splat<float> splat(int k) const { return load<Splat, Sensor::kFloats>(args.splats, member(k)); }

    // A bit for each splat that reaches the box and stands before place `stop`.
    SPLAT_FN uint64_t reaching(const Box<float>& box, int stop) const {
        const int wanted = std::min(count, stop - start);
        uint64_t reached = 0;
        for (int k = 0; k < wanted; k += kLanes)
            reached |= bits(touches<Sensor::kLidar>(in_lanes[k / kLanes], broadcast(box))) << k;
        return wanted > 0 ? reached & ~0ull >> (kLength - wanted) : 0;
    }
};

}  // namespace splatad
