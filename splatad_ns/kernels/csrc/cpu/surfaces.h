// A camera's splats blended with two features and no gradient, as a G-buffer needs them. It gives what blend.h gives.
#pragma once

#include "bands.h"
#include "page.h"

#include "../lighting_arguments.h"
#include "../math/blend.h"

namespace splatad::bands {

template <bool kRollingShutter>
struct SurfacePicture {
    template <class T>
    struct Stamp {
        Vec2<T> centre;
        LogAlpha<T> falloff;
        Vec2<T> velocity;
        T depth;
        Vec2<T> features;
    };

    struct Splats : Splat<Lanes> {
        Vec2<Lanes> features;
    };

    struct Block {
        Lanes transmittance;  // negated once the ray has stopped
        Lanes expected, median;
        Vec2<Lanes> features;

        SPLAT_FN void start() { *this = {1.f, 0.f, 0.f, {0.f, 0.f}}; }

        // Returns the rays that go on.
        SPLAT_FN Mask add(const Stamp<float>& s, const Lanes& alpha) {
            const Lanes before = transmittance, through = before * (1.f - alpha);
            const Mask taken = through > kMinTransmittance;
            const Lanes weight = select(taken, alpha * before, 0.f);
            transmittance = select(taken, through, -abs(before));
            expected = expected + weight * s.depth;
            median = select(before > 0.5f, s.depth, median);
            features = {features.x + weight * s.features.x, features.y + weight * s.features.y};
            return taken;
        }
    };

    const SurfaceArgs args;
    const int width = args.view.width, height = args.view.height, count = args.count;

    template <class Index>
    SPLAT_FN Splats splats(Index index) const {
        Vec2<Lanes> features;
        for (int lane = 0; lane < kLanes; ++lane) {
            const float* own = args.features + 2ll * index(lane);
            features.x.v[lane] = own[0], features.y.v[lane] = own[1];
        }
        return {gather<Splat, Camera::kFloats>(args.splats, index), features};
    }

    SPLAT_FN Stamp<Lanes> stamp_of(const Splats& s) const {
        return {s.centre, {s.conic, s.opacity}, s.velocity, s.depth, s.features};
    }

    SPLAT_FN void prefetch(int index) const {
        prefetch_row(args.splats, index, Camera::kFloats);
        __builtin_prefetch(args.features + 2ll * index);
    }

    SPLAT_FN Lanes time_at(const Lanes& x, const Lanes& y) const {
        return (x - 0.5f * width) * args.view.seconds_per_x + (y - 0.5f * height) * args.view.seconds_per_y;
    }

    // A splat moves during the readout. Each round allows only for the times of the pixels that the last one left.
    SPLAT_FN TexelRange<Lanes> around(const Splats& s) const {
        const Vec2<Lanes> half = half_sides(s.conic, s.cutoff);
        if (!kRollingShutter) return texels_around(s.centre, half, width, height);
        TexelRange<Lanes> range{0.f, width - 1.f, 0.f, height - 1.f};
        for (int round = 0; round < 3; ++round) {
            const Lanes time =
                time_at(0.5f * (range.left + range.right + 1.f), 0.5f * (range.top + range.bottom + 1.f));
            const Lanes span = max(range.right - range.left, 0.f) * (0.5f * abs(args.view.seconds_per_x)) +
                               max(range.bottom - range.top, 0.f) * (0.5f * abs(args.view.seconds_per_y));
            const Vec2<Lanes> centre{s.centre.x + s.velocity.x * time, s.centre.y + s.velocity.y * time};
            const Vec2<Lanes> wider{half.x + abs(s.velocity.x) * span, half.y + abs(s.velocity.y) * span};
            range = texels_around(centre, wider, width, height);
        }
        return range;
    }

    SPLAT_FN Lanes log_alpha(const Stamp<float>& s, const Lanes& x, const Lanes& y) const {
        Lanes across = x - s.centre.x, down = y - s.centre.y;
        if (kRollingShutter) across = across - s.velocity.x * time_at(x, y), down = down - s.velocity.y * time_at(x, y);
        return s.falloff.at(across, down);
    }

    SPLAT_FN float* plane(int index) const { return args.planes + (long long)index * height * width; }

    void clear(int top, int bottom) const {
        for (int index = 0; index < 5; ++index)
            std::fill(plane(index) + (long long)top * width, plane(index) + (long long)bottom * width, 0.f);
    }

    SPLAT_FN void write(const Block& block, const BlockPlace& at) const {
        const Lanes transmittance = abs(block.transmittance);
        at.set(plane(0), block.features.x), at.set(plane(1), block.features.y);
        at.set(plane(2), 1.f - transmittance), at.set(plane(3), block.expected);
        at.set(plane(4), select(transmittance > 0.5f, 0.f, block.median));
    }
};

inline void blend_surfaces(const SurfaceArgs& args, int threads) {
    if (has_rolling_shutter(args.view)) render(SurfacePicture<true>{args}, threads);
    else render(SurfacePicture<false>{args}, threads);
}

}  // namespace splatad::bands
