// A vector of floats with the operations of math/scalar.h, as wide as the instruction set being compiled for.
#pragma once

#include <cstdint>

#include "../math/scalar.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace splatad {

constexpr int kLanes = SPLATAD_LANES;

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Mask = int32_t __attribute__((vector_size(4 * kLanes)));  // all bits set where a condition holds

struct Lanes {
    Floats v;

    Lanes() = default;
    SPLAT_FN Lanes(Floats values) : v(values) {}
    SPLAT_FN Lanes(float value) : v(value - Floats{}) {}
};

SPLAT_FN Lanes operator-(Lanes a) { return -a.v; }
SPLAT_FN Lanes operator+(Lanes a, Lanes b) { return a.v + b.v; }
SPLAT_FN Lanes operator-(Lanes a, Lanes b) { return a.v - b.v; }
SPLAT_FN Lanes operator*(Lanes a, Lanes b) { return a.v * b.v; }
SPLAT_FN Lanes operator/(Lanes a, Lanes b) { return a.v / b.v; }
SPLAT_FN Mask operator<(Lanes a, Lanes b) { return a.v < b.v; }
SPLAT_FN Mask operator>(Lanes a, Lanes b) { return a.v > b.v; }
SPLAT_FN Mask operator<=(Lanes a, Lanes b) { return a.v <= b.v; }
SPLAT_FN Mask operator>=(Lanes a, Lanes b) { return a.v >= b.v; }
SPLAT_FN Mask operator==(Lanes a, Lanes b) { return a.v == b.v; }

SPLAT_FN Lanes select(Mask condition, Lanes yes, Lanes no) { return condition ? yes.v : no.v; }
SPLAT_FN Lanes abs(Lanes x) { return Floats(Mask(x.v) & 0x7fffffff); }

// Each instruction set supplies min, max and sqrt, and `bits`, which has a bit set for each lane of a mask.
#if defined(__AVX512F__)

SPLAT_FN Lanes min(Lanes a, Lanes b) { return _mm512_min_ps(a.v, b.v); }
SPLAT_FN Lanes max(Lanes a, Lanes b) { return _mm512_max_ps(a.v, b.v); }
SPLAT_FN Lanes sqrt(Lanes x) { return _mm512_sqrt_ps(x.v); }
SPLAT_FN uint64_t bits(Mask mask) { return _mm512_movepi32_mask(__m512i(mask)); }

#elif defined(__AVX2__)

SPLAT_FN Lanes min(Lanes a, Lanes b) { return _mm256_min_ps(a.v, b.v); }
SPLAT_FN Lanes max(Lanes a, Lanes b) { return _mm256_max_ps(a.v, b.v); }
SPLAT_FN Lanes sqrt(Lanes x) { return _mm256_sqrt_ps(x.v); }
SPLAT_FN uint64_t bits(Mask mask) { return unsigned(_mm256_movemask_ps(__m256(mask))); }

#else

SPLAT_FN Lanes min(Lanes a, Lanes b) { return select(a < b, a, b); }
SPLAT_FN Lanes max(Lanes a, Lanes b) { return select(a > b, a, b); }

SPLAT_FN Lanes sqrt(Lanes x) {
    for (int lane = 0; lane < kLanes; ++lane) x.v[lane] = sqrt(float(x.v[lane]));
    return x;
}

SPLAT_FN uint64_t bits(Mask mask) {
    uint64_t result = 0;
    for (int lane = 0; lane < kLanes; ++lane) result |= uint64_t(mask[lane] & 1 << lane);
    return result;
}

#endif

constexpr uint64_t kAllLanes = (1 << kLanes) - 1;

SPLAT_FN bool any(Mask mask) { return bits(mask) != 0; }

template <class Visit>
SPLAT_FN void for_each_bit(uint64_t set, Visit visit) {
    for (; set; set &= set - 1) visit(__builtin_ctzll(set));
}

// Adding 1.5 · 2²³ leaves the nearest integer in the low bits.
constexpr float kRounder = 12582912.f;

SPLAT_FN Lanes round(Lanes x) { return (x + kRounder) - kRounder; }

// 2ⁿ · 2ᶠ, with a polynomial for |f| ≤ ½ that is good to 2e-7.
SPLAT_FN Lanes exp(Lanes x) {
    using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));
    const Lanes power = clamp(x * kLog2E, -100.f, 100.f);
    const Lanes shifted = power + kRounder, f = power - (shifted - kRounder), f2 = f * f;
    const Lanes fraction =
        (1.f + 0.69314697f * f) + f2 * ((0.24022242f + 0.05550733f * f) + f2 * (0.00967151f + 0.00132647f * f));
    return Floats(Bits(fraction.v) + (Bits(shifted.v) << 23));
}

// The same in fewer steps, good to 3e-6. Above 127 the result means nothing.
SPLAT_FN Lanes exp2_of_negative(Lanes x) {
    using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));
    const Lanes power = max(x, -60.f), shifted = power + kRounder, f = power - (shifted - kRounder);
    const Lanes fraction = 1.f + f * (0.69312419f + f * (0.24024099f + f * (0.05590643f + f * 0.00958285f)));
    return Floats(Bits(fraction.v) + (Bits(shifted.v) << 23));
}

// n ln 2 + 2 artanh((m − 1) / (m + 1)), for a positive x = 2ⁿ m; good to 2e-5.
SPLAT_FN Lanes log(Lanes x) {
    const Lanes n = __builtin_convertvector((Mask(x.v) >> 23) - 127, Floats);
    const Lanes m = Floats((Mask(x.v) & 0x007fffff) | 0x3f800000);
    const Lanes z = (m - 1.f) / (m + 1.f), z2 = z * z;
    return 0.69314718f * n + z * (2.f + z2 * (2.f / 3.f + z2 * (2.f / 5.f + z2 * (2.f / 7.f))));
}

// Folds the angle to within 22.5° of zero, where a polynomial is good to a float's precision.
SPLAT_FN Lanes atan2(Lanes y, Lanes x) {
    const Lanes small = min(abs(x), abs(y)), large = max(max(abs(x), abs(y)), 1.f / kHuge);
    const Mask diagonal = small > 0.41421356f * large;
    const Lanes z = select(diagonal, small - large, small) / select(diagonal, small + large, large), z2 = z * z;
    Lanes angle = z + z * z2 * (-0.33332949f + z2 * (0.19977711f + z2 * (-0.13877686f + z2 * 0.08053744f)));
    angle = select(diagonal, angle + 0.25f * kPi, angle);
    angle = select(abs(y) > abs(x), 0.5f * kPi - angle, angle);
    angle = select(x < 0.f, kPi - angle, angle);
    return select(y < 0.f, -angle, angle);
}

}  // namespace splatad
