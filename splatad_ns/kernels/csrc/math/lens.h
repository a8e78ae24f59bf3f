// Any lens, in three steps: from a ray to a plane, OpenCV's distortion within that plane, and a homography to pixels.
// Each step takes a place and its Jacobian along. N is a number, a vector of them, or a Dual of either.
#pragma once

#include "dual.h"
#include "records.h"

namespace splatad {

enum Projection { kPerspective, kRadial, kParallel };

constexpr int kRadialTerms = 12;
constexpr float kNearAxis = 2e-4f;  // radians within which rounding would swamp the radial step's derivatives

// As kernels/lenses.py lays it out.
struct LensModel {
    float radial[kRadialTerms];  // of θ, θ², …
    float k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4;
    Mat3<float> homography;      // before the focal lengths: a tilted sensor, or f-theta's linear map
    float cos_limit, sin_limit;  // of the greatest angle from the axis at which the model is used
    float cos_farthest;          // and at which a Gaussian is drawn
};

// Where a point lands, and the two rows of the Jacobian.
template <class N>
struct Landing {
    Vec2<N> place;
    Vec3<N> x, y;

    // After a map of the plane that takes `place` to `moved`, and whose Jacobian has these rows.
    SPLAT_FN Landing then(const Vec2<N>& moved, const Vec2<N>& first, const Vec2<N>& second) const {
        return {moved, x * first.x + y * first.y, x * second.x + y * second.y};
    }
};

// (x, y) / z
template <class N>
SPLAT_FN Landing<N> by_perspective(const Vec3<N>& p) {
    const N per_z = 1.f / p.z, a = p.x * per_z, b = p.y * per_z;
    return {{a, b}, {per_z, 0.f, -(a * per_z)}, {0.f, per_z, -(b * per_z)}};
}

// g(θ) (x, y) / ρ, with ρ = √(x² + y²) and θ = atan2(ρ, z)
template <class N>
SPLAT_FN Landing<N> by_angle(const LensModel& lens, const Vec3<N>& p) {
    const N rho = sqrt(p.x * p.x + p.y * p.y), angle = atan2(rho, p.z), per_rho = 1.f / rho;
    N radius = 0.f, slope = 0.f;
    SPLAT_UNROLL
    for (int i = kRadialTerms - 1; i >= 0; --i) {
        radius = (radius + lens.radial[i]) * angle;
        slope = slope * angle + (i + 1) * lens.radial[i];
    }
    const N c = p.x * per_rho, s = p.y * per_rho, scaled = slope / dot(p, p);
    const N outwards = scaled * p.z, around = radius * per_rho, ahead = -(scaled * rho), excess = outwards - around;
    return {{radius * c, radius * s},
            {around + excess * c * c, excess * c * s, ahead * c},
            {excess * c * s, around + excess * s * s, ahead * s}};
}

// (a, b) d + tangential + thin prism, with q = a² + b² and
// d = (1 + k1 q + k2 q² + k3 q³) / (1 + k4 q + k5 q² + k6 q³)
template <class N>
SPLAT_FN Landing<N> distorted(const LensModel& m, const Landing<N>& l) {
    const N a = l.place.x, b = l.place.y, q = a * a + b * b;
    const N under = 1.f / (1.f + q * (m.k4 + q * (m.k5 + m.k6 * q)));
    const N d = (1.f + q * (m.k1 + q * (m.k2 + m.k3 * q))) * under;
    const N d_per_q =
        (m.k1 + q * (2.f * m.k2 + 3.f * m.k3 * q) - d * (m.k4 + q * (2.f * m.k5 + 3.f * m.k6 * q))) * under;
    const N shared = d + 2.f * m.p1 * b + 2.f * m.p2 * a;
    const N shift_x = m.p2 + m.s1 + m.s2 * q, shift_y = m.p1 + m.s3 + m.s4 * q;
    const N x_per_q = a * d_per_q + shift_x + m.s2 * q, y_per_q = b * d_per_q + shift_y + m.s4 * q;
    return l.then({a * shared + q * shift_x, b * shared + q * shift_y},
                  {shared + 2.f * a * (x_per_q + m.p2), 2.f * (b * x_per_q + m.p1 * a)},
                  {2.f * (a * y_per_q + m.p2 * b), shared + 2.f * b * (y_per_q + m.p1)});
}

template <class N>
SPLAT_FN Landing<N> in_pixels(const Mat3<float>& h, const Pinhole& k, const Landing<N>& l) {
    const auto row = [&](const Vec3<float>& r) { return r.x * l.place.x + r.y * l.place.y + r.z; };
    const N per_w = 1.f / row(h.z), u = row(h.x) * per_w, v = row(h.y) * per_w;
    const N across = k.fx * per_w, down = k.fy * per_w;
    return l.then({k.fx * u + k.cx, k.fy * v + k.cy}, {across * (h.x.x - h.z.x * u), across * (h.x.y - h.z.y * u)},
                  {down * (h.y.x - h.z.x * v), down * (h.y.y - h.z.y * v)});
}

// The point about which the projection is linearised. Beyond the limit a polynomial folds back or runs away, so it is
// the point on the limit at the same range and on the same side. Otherwise it is p, or just beside the axis.
template <class N>
SPLAT_FN Vec3<N> anchor(const LensModel& lens, float near_axis, const Vec3<N>& p) {
    const N rho = sqrt(p.x * p.x + p.y * p.y), range = length(p), shrink = lens.sin_limit * range / rho;
    const auto beyond = p.z < lens.cos_limit * range;
    const N x = select(rho < near_axis * range, p.x + 2.f * near_axis * range, p.x);
    return {select(beyond, shrink * p.x, x), select(beyond, shrink * p.y, p.y),
            select(beyond, lens.cos_limit * range, p.z)};
}

// f(anchor) + J (p − anchor), and J. What lies beyond the limit thus lands beyond the limit's image.
template <class N>
SPLAT_FN Landing<N> land(const LensModel& lens, int projection, const Pinhole& k, const Vec3<N>& p) {
    Landing<N> l{{p.x, p.y}, {1.f, 0.f, 0.f}, {0.f, 1.f, 0.f}};
    Vec3<N> at = p;
    if (projection != kParallel) {
        at = anchor(lens, projection == kRadial ? kNearAxis : 0.f, p);
        l = projection == kRadial ? by_angle(lens, at) : by_perspective(at);
    }
    l = in_pixels(lens.homography, k, distorted(lens, l));
    l.place = {l.place.x + dot(l.x, p - at), l.place.y + dot(l.y, p - at)};
    return l;
}

// The gradient of p, from those of its place and of the rows: one run on dual numbers for each axis.
template <class T>
SPLAT_FN Vec3<T> land_vjp(const LensModel& lens, int projection, const Pinhole& k, const Vec3<T>& p,
                          const Landing<T>& v) {
    const auto slopes = [](const Vec3<Dual<T>>& row) { return Vec3<T>{row.x.slope, row.y.slope, row.z.slope}; };
    Vec3<T> v_p{0.f, 0.f, 0.f};
    SPLAT_LOOP
    for (int axis = 0; axis < 3; ++axis) {
        const Vec3<T> step{float(axis == 0), float(axis == 1), float(axis == 2)};
        const Vec3<Dual<T>> moving{{p.x, step.x}, {p.y, step.y}, {p.z, step.z}};
        const Landing<Dual<T>> l = land(lens, projection, k, moving);
        v_p = v_p + step * (v.place.x * l.place.x.slope + v.place.y * l.place.y.slope + dot(v.x, slopes(l.x)) +
                            dot(v.y, slopes(l.y)));
    }
    return v_p;
}

}  // namespace splatad
