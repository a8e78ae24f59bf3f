// The lidar. Azimuth is not wrapped here: it runs on with time, past ±π where a sweep overlaps itself. A Gaussian
// has three candidates, a turn apart, so one on the seam is drawn at both ends, each time where it then is.
#pragma once

#include "../arguments.h"
#include "ewa.h"
#include "tiles.h"

namespace splatad {

// The rows of the Jacobian of azimuth, elevation and range, with ρ = √(x² + y²).
template <class T>
struct SphericalJacobian {
    Vec3<T> azimuth, elevation, range;
    T rho, r;

    SPLAT_FN explicit SphericalJacobian(const Vec3<T>& p) : rho(sqrt(p.x * p.x + p.y * p.y)), r(sqrt(dot(p, p))) {
        const T per_rho = 1.f / rho, per_r = 1.f / r;
        azimuth = Vec3<T>{-p.y, p.x, 0.f} * (per_rho * per_rho);
        elevation = Vec3<T>{-p.x * p.z * per_rho, -p.y * p.z * per_rho, rho} * (per_r * per_r);
        range = p * per_r;
    }

    // The gradient of (azimuth, elevation, range), from those of the rows. The rows are the unit vectors of the
    // spherical frame over ρ, r and 1, and that frame turns with both angles.
    SPLAT_FN Vec3<T> vjp(const Vec3<T>& v_azimuth, const Vec3<T>& v_elevation, const Vec3<T>& v_range) const {
        const T sine = range.z, cosine = rho / r;
        return {v_azimuth.y * azimuth.x - v_azimuth.x * azimuth.y +
                    cosine * (rho * dot(v_range, azimuth) - sine * dot(v_elevation, azimuth)),
                dot(v_azimuth, azimuth) * sine / cosine - dot(v_elevation, range) / r + r * dot(v_range, elevation),
                -(dot(v_azimuth, azimuth) + dot(v_elevation, elevation)) / r};
    }

    // Jᵀ v
    SPLAT_FN Vec3<T> pull(const Vec3<T>& v) const { return azimuth * v.x + elevation * v.y + range * v.z; }
};

struct Lidar {
    static constexpr bool kLidar = true;
    static constexpr int kTurns = 3;
    static constexpr int kFloats = 16;
    static constexpr int kGradients = 16;
    static constexpr bool kAbsgrad = false;
    static constexpr bool kMoves = true, kRangeGradient = true;

    const View& view;
    const Box<float> sweep;
    const float phase;

    SPLAT_FN explicit Lidar(const View& v) : view(v), sweep(load<Box>(v.boxes, 0)), phase(*v.phase) {}

    template <class T>
    struct Meeting {
        T time, azimuth;
        Vec3<T> position;
    };

    template <class T>
    static SPLAT_FN T azimuth_near(const Vec3<T>& point, const T& near) {
        const T wrapped = atan2(point.y, point.x);
        return wrapped + kTau * round((near - wrapped) * (1.f / kTau));
    }

    // When and where the beams meet a moving point: two rounds of t ← the time at which they point at p + u t.
    // The motion is linearised about that time, which itself passes no gradient.
    template <class T>
    SPLAT_FN Meeting<T> meet(const Posed<T>& p, const T& turn) const {
        Meeting<T> m;
        m.azimuth = azimuth_near(p.position, T(sweep.middle.x)) + kTau * (turn - 1.f);
        SPLAT_UNROLL
        for (int i = 0; i < 2; ++i) {
            m.time = clamp((m.azimuth - phase) * view.seconds_per_x, sweep.middle.time - sweep.half.time,
                           sweep.middle.time + sweep.half.time);
            m.position = p.position + p.velocity * m.time;
            m.azimuth = azimuth_near(m.position, m.azimuth);
        }
        return m;
    }

    // How far a ball's centres can be from its middle at any time of the sweep.
    template <class T>
    SPLAT_FN T wander(const Ball<T>& b) const {
        return b.radius + b.speed * (abs(sweep.middle.time) + sweep.half.time);
    }

    // Whether an angle lies beyond all that a ball reaches from `distance` away. asin x ≤ x / (1 − x).
    template <class T>
    SPLAT_FN auto beyond(const T& angle, const Ball<T>& b, const T& distance, float parallax) const {
        const T gap = distance - wander(b), size = wander(b) + b.reach * b.sigma + b.speed * (2.f * sweep.half.time);
        return (gap > 0.f) & ((angle - b.reach * sqrt(view.blur) - 1e-4f) * gap > 1.001f * size + parallax);
    }

    // True only if `may_see` is false on this turn for a Gaussian at the ball's centre.
    template <class T>
    SPLAT_FN auto misses_turn(const Ball<T>& b, const T& turn) const {
        const T off = azimuth_near(b.centre, T(sweep.middle.x)) + kTau * (turn - 1.f) - sweep.middle.x;
        return beyond(abs(off) - sweep.half.x, b, length(Vec3<T>{b.centre.x, b.centre.y, 0.f}), 0.f);
    }

    // True only if `may_see` is false throughout a ball, on every turn. Turn 1 is the nearest.
    SPLAT_FN bool misses(const Ball<float>& b) const {
        const float r = length(b.centre);
        const float elevation = atan2(b.centre.z, length(Vec3<float>{b.centre.x, b.centre.y, 0.f}));
        return r + wander(b) < view.near_plane || r - wander(b) > view.far_plane || misses_turn(b, 1.f) ||
               beyond(abs(elevation - sweep.middle.y) - sweep.half.y, b, r,
                      abs(sweep.middle.height) + sweep.half.height);
    }

    // Whether a ball of `reach` standard deviations `sigma` can meet a ray.
    template <class T>
    SPLAT_FN auto may_see(const Posed<T>& p, const T& sigma, const T& reach, const T& turn) const {
        const Meeting<T> m = meet(p, turn);
        const SphericalJacobian<T> j(m.position);
        const T longest = abs(m.time - sweep.middle.time) + sweep.half.time;
        const auto size = [&](const Vec3<T>& row) {
            return reach * sqrt(sigma * sigma * dot(row, row) + view.blur) + abs(dot(row, p.velocity)) * longest;
        };
        const T parallax = j.elevation.z * (abs(sweep.middle.height) + sweep.half.height);
        return (j.r >= view.near_plane) & (j.r <= view.far_plane) &
               (j.range.z >= view.lowest_sine) & (j.range.z <= view.highest_sine) &
               (abs(m.azimuth - sweep.middle.x) <= sweep.half.x + size(j.azimuth)) &
               (abs(atan2(m.position.z, j.rho) - sweep.middle.y) <= sweep.half.y + size(j.elevation) + parallax);
    }

    // Fills in all but the opacity and the cutoff. With S the angular block of J Σ Jᵀ and c its covariance with
    // range, the mean range given a direction has the slope (S + sI)⁻¹ c: a flat Gaussian is a slanted surface.
    template <class T>
    SPLAT_FN Footprint<T> project(const Posed<T>& p, const T& turn, Splat<T>& s) const {
        const Meeting<T> m = meet(p, turn);
        const SphericalJacobian<T> j(m.position);
        const Vec3<T> along_x = p.covariance * j.azimuth, along_y = p.covariance * j.elevation;
        const Footprint<T> footprint = ewa::add_blur(
            view.blur, Sym2<T>{dot(j.azimuth, along_x), dot(j.azimuth, along_y), dot(j.elevation, along_y)});
        s.conic = footprint.conic;
        s.velocity = {dot(j.azimuth, p.velocity), dot(j.elevation, p.velocity)};
        s.centre = {m.azimuth - s.velocity.x * m.time, atan2(m.position.z, j.rho) - s.velocity.y * m.time};
        s.depth = j.r;
        s.range_rate = dot(j.range, p.velocity);
        s.range = j.r - s.range_rate * m.time;
        s.range_slope = s.conic * Vec2<T>{dot(j.range, along_x), dot(j.range, along_y)};
        s.y_per_height = -j.elevation.z;
        s.range_per_height = -j.range.z;
        return footprint;
    }

    template <class T>
    SPLAT_FN Posed<T> project_vjp(const Posed<T>& p, const T& turn, const Splat<T>& s, const Footprint<T>& footprint,
                                  const Splat<T>& v_s, const T& v_compensation) const {
        const Meeting<T> m = meet(p, turn);
        const SphericalJacobian<T> j(m.position);
        // slope = P c, and dP = −P dS P
        const Vec2<T> v_c = s.conic * v_s.range_slope, slope = s.range_slope;
        const Sym2<T> v_angular = ewa::add_blur_vjp(view.blur, footprint, Footprint<T>{v_s.conic, v_compensation});
        const T v_xx = v_angular.xx - v_c.x * slope.x, v_yy = v_angular.yy - v_c.y * slope.y;
        const T v_xy = v_angular.xy - v_c.x * slope.y - v_c.y * slope.x;
        // With G the symmetric gradient of J Σ Jᵀ, these are the rows of 2 G J.
        const Vec3<T> twice_x = j.pull({2.f * v_xx, v_xy, v_c.x}), twice_y = j.pull({v_xy, 2.f * v_yy, v_c.y});
        const Vec3<T> twice_r = j.pull({v_c.x, v_c.y, 0.f});
        const Vec3<T> v_place{v_s.centre.x, v_s.centre.y, v_s.range};
        const Vec3<T> v_rates = Vec3<T>{v_s.velocity.x, v_s.velocity.y, v_s.range_rate} + v_place * -m.time;
        const Vec3<T> down{0.f, 0.f, -1.f};
        const Vec3<T> v_through_rows =
            j.vjp(p.covariance * twice_x + p.velocity * v_rates.x,
                  p.covariance * twice_y + p.velocity * v_rates.y + down * v_s.y_per_height,
                  p.covariance * twice_r + p.velocity * v_rates.z + down * v_s.range_per_height);
        Posed<T> v_p;
        v_p.position = j.pull(v_place + v_through_rows + Vec3<T>{0.f, 0.f, v_s.depth});
        v_p.velocity = j.pull(v_rates) + v_p.position * m.time;
        v_p.covariance = outer(j.azimuth * T(0.5f), twice_x) + outer(j.elevation * T(0.5f), twice_y) +
                         outer(j.range * T(0.5f), twice_r);
        return v_p;
    }

    // range + rate t + parallax h + slope · Δ
    template <class T>
    static SPLAT_FN T range(const Splat<float>& s, const Ray<T>& ray, const Vec2<T>& delta) {
        return s.range + s.range_rate * ray.time + s.range_per_height * ray.height + s.range_slope.x * delta.x +
               s.range_slope.y * delta.y;
    }

    // All but what passes through Δ.
    template <class T>
    static SPLAT_FN void range_vjp(const Ray<T>& ray, const Vec2<T>& delta, const T& v_range, Splat<T>& v_s) {
        v_s.range = v_s.range + v_range;
        v_s.range_rate = v_s.range_rate + v_range * ray.time;
        v_s.range_per_height = v_s.range_per_height + v_range * ray.height;
        v_s.range_slope = {v_s.range_slope.x + v_range * delta.x, v_s.range_slope.y + v_range * delta.y};
    }

    // The ray in a tile's slot, and its place in the outputs, or -1.
    SPLAT_FN int ray(int tile, int slot, Ray<float>& result) const {
        result = load<Ray>(view.rays, tile * view.tile_rays + slot);
        return view.ray_ids[tile * view.tile_rays + slot];
    }

    // A row of tiles is a band of elevation. Its tiles follow each other in azimuth, at uneven steps.
    template <class T>
    static SPLAT_FN auto meets_band(const Splat<float>& s, const Vec2<float>& extent, const Box<T>& band) {
        return abs(offset<kLidar>(s, band.middle).y) <= spread<kLidar>(s, band).y + extent.y;
    }

    // The least and the greatest azimuth at which to look for a splat there.
    static SPLAT_FN Vec2<float> azimuths_in_band(const Splat<float>& s, const Vec2<float>& extent,
                                                   const Box<float>& band) {
        const float centre = s.centre.x + s.velocity.x * band.middle.time;
        const float half = min(extent.x, kPi) + abs(s.velocity.x) * band.half.time;
        return {centre - half, centre + half};
    }
};

}  // namespace splatad
