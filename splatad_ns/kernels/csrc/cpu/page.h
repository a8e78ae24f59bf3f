// What blending does in both directions on the CPU. A tile's rays are cut into packets of one vector each, and its
// list into pages. A splat visits only the packets that its ellipse touches.
#pragma once

#include <type_traits>

#include "memory.h"
#include "rows.h"

#include "../math/blend.h"

namespace splatad {

constexpr int kMaxPackets = kMaxTileRays / kLanes;
constexpr int kFewChannels = 4;  // the kernels are compiled for so many, and for the most

// A camera whose depths have no gradient, and perhaps no rolling shutter. Blending then leaves out what adds zeros.
template <bool kRollingShutter>
struct LeanCamera : Camera {
    static constexpr bool kMoves = kRollingShutter, kRangeGradient = false;
    static constexpr int kGradients = kMoves ? 8 : 6;
    using Camera::Camera;
};

SPLAT_FN bool has_rolling_shutter(const View& view) { return view.seconds_per_x != 0.f || view.seconds_per_y != 0.f; }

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

// A splat's ellipse, as what is cheap to test against many boxes. Sheared along x until it stands upright, it is
// per_x x² + per_y y² ≤ 1, and the test is against the rectangle around the sheared box.
struct Reach {
    Vec2<Lanes> centre, velocity, speed;
    Lanes y_per_height, parallax, shear, lean, per_x, per_y;

    Reach() = default;
    SPLAT_FN explicit Reach(const Splat<Lanes>& s)
        : centre(s.centre), velocity(s.velocity), speed{abs(s.velocity.x), abs(s.velocity.y)},
          y_per_height(s.y_per_height), parallax(abs(s.y_per_height)), shear(s.conic.xy / s.conic.xx),
          lean(abs(shear)) {
        const Lanes scale = 0.5f / max(s.cutoff, 1e-6f);
        per_x = scale * s.conic.xx, per_y = scale * (s.conic.yy - shear * s.conic.xy);
    }

    template <class Sensor>
    SPLAT_FN Mask touches(const Box<Lanes>& box) const {
        Lanes x = box.middle.x - centre.x, y = box.middle.y - centre.y, half_x = box.half.x, half_y = box.half.y;
        if constexpr (Sensor::kMoves) {
            x = x - velocity.x * box.middle.time, half_x = half_x + speed.x * box.half.time;
            y = y - velocity.y * box.middle.time, half_y = half_y + speed.y * box.half.time;
        }
        if constexpr (Sensor::kLidar)
            y = y - y_per_height * box.middle.height, half_y = half_y + parallax * box.half.height;
        const Lanes gap_x = max(abs(x + shear * y) - (half_x + lean * half_y), 0.f), gap_y = max(abs(y) - half_y, 0.f);
        return per_x * gap_x * gap_x + per_y * gap_y * gap_y <= 1.f;
    }
};

// All that blending reads of a splat, side by side.
template <int kChannels>
struct alignas(32) Listed {
    Splat<float> splat;
    float features[kChannels];
    Falloff<float> falloff;
    float place;
};

// Some neighbouring splats of a tile's list.
template <class Sensor, int kChannels>
struct Page {
    static constexpr int kLength = 64;

    const BlendArgs& args;
    const int* const members;
    const int length;
    const long long last_pair = args.offsets[args.view.rows * args.view.columns] - 1;
    int start, count;
    Reach reaches[kLength / kLanes];
    Listed<kChannels> listed[kLength];

    Page(const BlendArgs& a, int tile)
        : args(a), members(a.lists + a.offsets[tile]), length(a.offsets[tile + 1] - a.offsets[tile]) {}

    SPLAT_FN void turn_to(int first) {
        start = first, count = std::min(kLength, length - first);
        const int channels = args.channels;
        for (int k = 0; k < count; ++k) {
            Listed<kChannels>& to = listed[k];
            const float* splat = args.splats + (long long)member(k) * Sensor::kFloats;
            std::memcpy(&to.splat, splat, Sensor::kFloats * sizeof(float));
            const float* row = args.features + (long long)gaussian(k) * channels;
            SPLAT_UNROLL
            for (int c = 0; c < kChannels; c += kLanes)
                store_first(to.features + c, load_first(row + c, std::clamp(channels - c, 0, kLanes)),
                            std::min(kLanes, kChannels - c));
            to.falloff = falloff_of(to.splat.conic), to.place = float(start + k);
        }
        for (int k = 0; k < count; k += kLanes)
            reaches[k / kLanes] = Reach(gather<Splat, Sensor::kFloats>(
                args.splats, [&](int lane) { return member(std::min(k + lane, count - 1)); }));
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

    // visit(vector, touched) for each vector that holds some of the first `wanted` splats.
    template <class Visit>
    SPLAT_FN void test(const Box<float>& box, int wanted, Visit visit) const {
        const Box<Lanes> spread = broadcast(box);
        SPLAT_LOOP
        for (int vector = 0; vector * kLanes < wanted; ++vector)
            visit(vector, reaches[vector].template touches<Sensor>(spread));
    }

    // A bit for each splat that reaches the box.
    SPLAT_FN uint64_t reaching(const Box<float>& box) const {
        uint64_t reached = 0;
        test(box, count, [&](int vector, Mask touched) SPLAT_LAMBDA { reached |= bits(touched) << vector * kLanes; });
        return reached & ~0ull >> (kLength - count);
    }
};

}  // namespace splatad
