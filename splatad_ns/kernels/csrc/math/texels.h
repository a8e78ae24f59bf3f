// The pixels or texels that a splat can reach, and its alpha there, for blending that needs no gradient.
#pragma once

#include "tiles.h"

namespace splatad {

// The first and the last, both ways, whose centres lie in a rectangle. There may be none.
template <class T>
struct TexelRange {
    T left, right, top, bottom;

    SPLAT_FN auto is_filled() const { return (left <= right) & (top <= bottom); }
};

// Half the sides of the rectangle around the ellipse in which alpha reaches 1/255. Negative for a negative cutoff.
template <class T>
SPLAT_FN Vec2<T> half_sides(const Sym2<T>& conic, const T& cutoff) {
    const T squared = 2.f * max(cutoff, 0.f) / max(determinant(conic), 1.f / kHuge);
    return {select(cutoff >= 0.f, sqrt(squared * conic.yy), T(-kHuge)), sqrt(squared * conic.xx)};
}

template <class T>
SPLAT_FN TexelRange<T> texels_around(const Vec2<T>& centre, const Vec2<T>& half, int width, int height) {
    const auto nearest = [](const T& edge, int side) { return round(clamp(edge, 0.f, float(side))); };
    return {nearest(centre.x - half.x, width), nearest(centre.x + half.x, width) - 1.f,
            nearest(centre.y - half.y, height), nearest(centre.y + half.y, height) - 1.f};
}

// A splat's conic and opacity, scaled so that a few steps give the logarithm of its alpha to base 2.
template <class T>
struct LogAlpha {
    Falloff<T> falloff;
    T middle;

    SPLAT_FN LogAlpha() {}
    SPLAT_FN LogAlpha(const Sym2<T>& conic, const T& opacity)
        : falloff(falloff_of(conic)), middle(kLog2E * log(opacity)) {}

    template <class Offset>
    SPLAT_FN Offset at(const Offset& x, const Offset& y) const {
        return x * (falloff.xx * x + falloff.xy * y) + (falloff.yy * y * y + middle);
    }
};

// α = min(0.999, 2^power), or 0 below 1/255.
template <class T>
SPLAT_FN T alpha_from_log(const T& power) {
    constexpr float kLeast = -7.99435344f, kMost = -0.00144342f;
    return select(power >= kLeast, exp2_of_negative(min(power, kMost)), T(0.f));
}

}  // namespace splatad
