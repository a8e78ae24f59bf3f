// Which groups of rays a splat can reach. S, the type of the splat's numbers, is float or T.
#pragma once

#include "records.h"

namespace splatad {

// Δ = ray − (centre + velocity t + parallax h)
template <bool kParallax, bool kMoves = true, class S, class T>
SPLAT_FN Vec2<T> offset(const Splat<S>& s, const Ray<T>& ray) {
    Vec2<T> delta{ray.x - s.centre.x, ray.y - s.centre.y};
    if constexpr (kMoves) delta = {delta.x - s.velocity.x * ray.time, delta.y - s.velocity.y * ray.time};
    if constexpr (kParallax) delta.y = delta.y - s.y_per_height * ray.height;
    return delta;
}

// ½ Δᵀ conic Δ
template <class S, class T>
SPLAT_FN T exponent(const Sym2<S>& conic, const T& dx, const T& dy) {
    return dx * (0.5f * conic.xx * dx + conic.xy * dy) + 0.5f * conic.yy * dy * dy;
}

// The same form, scaled so that exp(−½ Δᵀ conic Δ) is 2 to its power.
template <class T>
struct Falloff {
    T xx, xy, yy;
};

template <class T>
SPLAT_FN Falloff<T> falloff_of(const Sym2<T>& conic) {
    return {-0.5f * kLog2E * conic.xx, -kLog2E * conic.xy, -0.5f * kLog2E * conic.yy};
}

// How far the offsets of a box's rays lie from that of its middle. Only the box's own span of time counts.
template <bool kParallax, class S, class T>
SPLAT_FN Vec2<T> spread(const Splat<S>& s, const Box<T>& box) {
    Vec2<T> half{box.half.x + abs(s.velocity.x) * box.half.time, box.half.y + abs(s.velocity.y) * box.half.time};
    if constexpr (kParallax) half.y = half.y + abs(s.y_per_height) * box.half.height;
    return half;
}

// Half the sides of the rectangle around the ellipse in which alpha reaches 1/255.
SPLAT_FN Vec2<float> extent(const Splat<float>& s) {
    const float squared = 2.f * s.cutoff / max(determinant(s.conic), 1.f / kHuge);
    return {sqrt(squared * s.conic.yy), sqrt(squared * s.conic.xx)};
}

// Whether that ellipse meets the rectangle of a box's offsets. The exponent is convex, so its least value on the
// rectangle lies on one of the two sides nearest the centre.
template <bool kParallax, class S, class T>
SPLAT_FN auto touches(const Splat<S>& s, const Box<T>& box) {
    const Vec2<T> middle = offset<kParallax>(s, box.middle), half = spread<kParallax>(s, box);
    const Vec2<T> low{middle.x - half.x, middle.y - half.y}, high{middle.x + half.x, middle.y + half.y};
    const T near_x = clamp(T(0.f), low.x, high.x), near_y = clamp(T(0.f), low.y, high.y);
    const T best_y = clamp(-s.conic.xy / s.conic.yy * near_x, low.y, high.y);
    const T best_x = clamp(-s.conic.xy / s.conic.xx * near_y, low.x, high.x);
    return min(exponent(s.conic, near_x, best_y), exponent(s.conic, best_x, near_y)) <= s.cutoff;
}

SPLAT_FN Box<float> box_between(const Ray<float>& low, const Ray<float>& high) {
    Box<float> box;
    SPLAT_UNROLL
    for (int i = 0; i < kFields<Ray>; ++i) {
        fields(box.middle)[i] = 0.5f * (fields(high)[i] + fields(low)[i]);
        fields(box.half)[i] = 0.5f * (fields(high)[i] - fields(low)[i]);
    }
    return box;
}

}  // namespace splatad
