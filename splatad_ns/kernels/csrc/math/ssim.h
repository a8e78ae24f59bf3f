// Structural similarity and its gradient. Each is a separable Gaussian filter with no padding over a few maps, so a
// pass says how to `read` the maps at a place and what to `write` from the filtered ones. A row of an image is taken
// as one run of floats, in which the window's taps lie a pixel apart.
#pragma once

#include "../arguments.h"
#include "scalar.h"

namespace splatad {

constexpr int kTaps = 11, kColours = 3;
constexpr int kMarginRows = kTaps - 1, kMarginColumns = kMarginRows * kColours;

// exp(−d² / (2 · 1.5²)) at d from the middle, scaled to sum to 1.
SPLAT_FN float tap_weight(int tap) {
    const int d = tap > kTaps / 2 ? tap - kTaps / 2 : kTaps / 2 - tap;
    return d == 0 ? 0.26601172f : d == 1 ? 0.21300554f : d == 2 ? 0.10936069f : d == 3 ? 0.03600077f
                                : d == 4 ? 0.00759876f : 0.00102838f;
}

// The place in `partials`, whose border of zeros lets the gradient be a filter with no padding too.
SPLAT_FN long long partial_at(const SsimArgs& args, int map, int row, int column) {
    return ((long long)map * (args.height + kMarginRows) + row) * (args.width * kColours + kMarginColumns) + column;
}

// SSIM = A B / (C D), from the local means of x, y, x² + y² and x y.
template <bool kWithPartials>
struct SsimValue {
    static constexpr int kMaps = 4;
    const SsimArgs args;
    const int rows = args.height - kMarginRows, columns = args.width * kColours - kMarginColumns;

    SPLAT_FN void read(int row, int column, float (&maps)[kMaps]) const {
        const long long at = (long long)row * args.width * kColours + column;
        const float x = args.x[at], y = args.y[at];
        maps[0] = x, maps[1] = y, maps[2] = x * x + y * y, maps[3] = x * y;
    }

    SPLAT_FN void write(int row, int column, const float (&means)[kMaps]) const {
        constexpr float kC1 = 1e-4f, kC2 = 9e-4f;
        const float x = means[0], y = means[1], squares = x * x + y * y;
        const float a = 2.f * x * y + kC1, b = 2.f * (means[3] - x * y) + kC2;
        const float per_c = 1.f / (squares + kC1), per_d = 1.f / (means[2] - squares + kC2), s = a * b * per_c * per_d;
        args.similarities[(long long)row * columns + column] = s;
        if constexpr (kWithPartials) {
            const auto partial = [&](int map) -> float& {
                return args.partials[partial_at(args, map, row + kMarginRows, column + kMarginColumns)];
            };
            partial(0) = 2.f * (y * (b - a) * per_c * per_d - x * s * (per_c - per_d));
            partial(1) = -2.f * s * per_d;
            partial(2) = 2.f * a * per_c * per_d;
        }
    }
};

// The gradient of the mean similarity, from the partials' factors of 1, x and y.
struct SsimGradient {
    static constexpr int kMaps = 3;
    const SsimArgs args;
    const int rows = args.height, columns = args.width * kColours;
    const float share = 1.f / (float(rows - kMarginRows) * float(columns - kMarginColumns));

    SPLAT_FN void read(int row, int column, float (&maps)[kMaps]) const {
        SPLAT_UNROLL
        for (int map = 0; map < kMaps; ++map) maps[map] = args.partials[partial_at(args, map, row, column)];
    }

    SPLAT_FN void write(int row, int column, const float (&factors)[kMaps]) const {
        const long long at = (long long)row * columns + column;
        args.v_x[at] = share * (factors[0] + factors[1] * args.x[at] + factors[2] * args.y[at]);
    }
};

// The first half of the filter: down a column. Map m goes to line[m * stride].
template <class Pass>
SPLAT_FN void filter_down(const Pass& pass, int row, int column, float* line, int stride) {
    float sums[Pass::kMaps] = {}, maps[Pass::kMaps];
    SPLAT_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
        pass.read(row + tap, column, maps);
        SPLAT_UNROLL
        for (int map = 0; map < Pass::kMaps; ++map) sums[map] += tap_weight(tap) * maps[map];
    }
    SPLAT_UNROLL
    for (int map = 0; map < Pass::kMaps; ++map) line[map * stride] = sums[map];
}

// The second half: along what the first left.
template <class Pass>
SPLAT_FN void filter_across(const Pass& pass, int row, int column, const float* line, int stride) {
    float sums[Pass::kMaps] = {};
    SPLAT_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
        SPLAT_UNROLL
        for (int map = 0; map < Pass::kMaps; ++map) sums[map] += tap_weight(tap) * line[map * stride + tap * kColours];
    }
    pass.write(row, column, sums);
}

}  // namespace splatad
