// What the 32 threads of a warp work out together. Every lane must make the call.
#pragma once

#include "../math/scalar.h"

namespace splatad {

constexpr int kWarp = 32;
constexpr int kBlock = 256;
constexpr unsigned kWholeWarp = 0xffffffffu;

SPLAT_FN int lane_id() { return threadIdx.x % kWarp; }
SPLAT_FN int at_most(int value, int limit) { return value < limit ? value : limit; }

SPLAT_FN float warp_max(float value) {
    SPLAT_UNROLL
    for (int bit = kWarp / 2; bit > 0; bit /= 2) value = max(value, __shfl_xor_sync(kWholeWarp, value, bit));
    return value;
}

// Sums each of 2, 4, … or 32 values over the warp; lane i gets the sum of values[i * kCount / 32]. At each step a lane
// hands half of what it still holds to its partner, so 32 sums take 31 shuffles and not 160.
template <int kCount, int kBit = kWarp / 2>
SPLAT_FN float warp_sums(const float (&values)[kCount]) {
    if constexpr (kBit == 0) {
        return values[0];
    } else if constexpr (kCount == 1) {
        const float sum[1] = {values[0] + __shfl_xor_sync(kWholeWarp, values[0], kBit)};
        return warp_sums<1, kBit / 2>(sum);
    } else {
        const bool upper = threadIdx.x & kBit;
        float kept[kCount / 2];
        SPLAT_UNROLL
        for (int i = 0; i < kCount / 2; ++i) {
            const float low = values[i], high = values[i + kCount / 2];
            kept[i] = (upper ? high : low) + __shfl_xor_sync(kWholeWarp, upper ? low : high, kBit);
        }
        return warp_sums<kCount / 2, kBit / 2>(kept);
    }
}

struct Add {
    template <class T>
    SPLAT_FN T operator()(T a, T b) const { return a + b; }
};

struct Multiply {
    SPLAT_FN float operator()(float a, float b) const { return a * b; }
};

// Combines the values of the lanes up to and including this one.
template <class T, class Combine>
SPLAT_FN T inclusive_scan(T value, Combine combine) {
    SPLAT_UNROLL
    for (int step = 1; step < kWarp; step *= 2) {
        const T earlier = __shfl_up_sync(kWholeWarp, value, step);
        if (lane_id() >= step) value = combine(earlier, value);
    }
    return value;
}

// Combines the values of the lanes before this one. Lane 0 gets `identity`.
template <class T, class Combine>
SPLAT_FN T exclusive_scan(T value, Combine combine, T identity) {
    const T earlier = __shfl_up_sync(kWholeWarp, inclusive_scan(value, combine), 1);
    return lane_id() > 0 ? earlier : identity;
}

// Within each group of kCount lanes, a power of two, lane i's values[k] changes places with lane k's values[i].
template <int kCount, int kBit = kCount / 2>
SPLAT_FN void transpose_lanes(float (&values)[kCount]) {
    if constexpr (kBit > 0) {
        const bool upper = threadIdx.x & kBit;
        SPLAT_UNROLL
        for (int i = 0; i < kCount; ++i) {
            if (i & kBit) continue;
            const float low = values[i], high = values[i | kBit];
            const float theirs = __shfl_xor_sync(kWholeWarp, upper ? low : high, kBit);
            values[i] = upper ? theirs : low;
            values[i | kBit] = upper ? high : theirs;
        }
        transpose_lanes<kCount, kBit / 2>(values);
    }
}

}  // namespace splatad
