// The pinhole camera with a rolling shutter.
#pragma once

#include "../arguments.h"
#include "ewa.h"
#include "tiles.h"

namespace splatad {

struct Camera {
    static constexpr bool kLidar = false;
    static constexpr int kTurns = 1;       // how often a Gaussian can appear
    static constexpr int kFloats = 12;     // the fields of a Splat that are stored, in whole float4s
    static constexpr int kGradients = 9;   // and those that have a gradient
    static constexpr bool kAbsgrad = false;
    static constexpr bool kMoves = true;          // whether its rays have times
    static constexpr bool kRangeGradient = true;  // whether the blended depths have one
    static constexpr int kTileSide = 16;

    const View& view;
    const Pinhole pinhole;

    SPLAT_FN explicit Camera(const View& v)
        : view(v), pinhole{v.intrinsics[0], v.intrinsics[4], v.intrinsics[2], v.intrinsics[5], v.width, v.height} {}

    // True only if `may_see` is false throughout a ball. Its test, times z, keeps a centre between two planes.
    SPLAT_FN bool misses(const Ball<float>& b) const {
        const Box<float> image = whole_image();
        const auto beside = [&](float along, float focal, float principal, float middle, float half) {
            const float aside = principal - middle, held = abs(aside) + 1.3f * middle;
            const float slope = half + b.reach * sqrt(view.blur);
            const float margin =
                length(Vec3<float>{focal, held, 0.f}) * (b.reach * b.sigma + b.speed * image.half.time);
            const float slack = length(Vec3<float>{focal, abs(aside) + slope, 0.f}) * b.radius;
            return abs(focal * along + aside * b.centre.z) > slope * b.centre.z + 1.001f * margin + slack;
        };
        return b.centre.z + b.radius < view.near_plane || b.centre.z - b.radius > view.far_plane ||
               beside(b.centre.x, pinhole.fx, pinhole.cx, image.middle.x, image.half.x) ||
               beside(b.centre.y, pinhole.fy, pinhole.cy, image.middle.y, image.half.y);
    }

    // The same for a view that puts every point at z = 1, and so projects in parallel.
    SPLAT_FN bool misses_in_parallel(const Ball<float>& b) const {
        const auto beside = [&](float along, float focal, float principal, int side) {
            const float reach = focal * (b.radius + b.reach * b.sigma) + b.reach * sqrt(view.blur);
            return abs(focal * along + principal - 0.5f * side) > 0.5f * side + reach;
        };
        return beside(b.centre.x, pinhole.fx, pinhole.cx, pinhole.width) ||
               beside(b.centre.y, pinhole.fy, pinhole.cy, pinhole.height);
    }

    // Whether a ball of `reach` standard deviations `sigma` can show in the image.
    template <class T>
    SPLAT_FN auto may_see(const Posed<T>& p, const T& sigma, const T& reach, const T& /*turn*/) const {
        const PinholeJacobian<T> j(pinhole, p.position);
        const Vec2<T> centre{j.x.x * p.position.x + pinhole.cx, j.y.y * p.position.y + pinhole.cy};
        return (p.position.z >= view.near_plane) & (p.position.z <= view.far_plane) &
               reaches_image(p, sigma, reach, centre, j.x, j.y);
    }

    // The same, given where the centre lands and the rows of the Jacobian.
    template <class T>
    SPLAT_FN auto reaches_image(const Posed<T>& p, const T& sigma, const T& reach, const Vec2<T>& centre,
                                const Vec3<T>& row_x, const Vec3<T>& row_y) const {
        const Box<float> image = whole_image();
        const auto within = [&](const Vec3<T>& row, const T& place, float middle, float half) {
            const T size = reach * sqrt(sigma * sigma * dot(row, row) + view.blur);
            return abs(place - middle) <= half + size + abs(dot(row, p.velocity)) * image.half.time;
        };
        return within(row_x, centre.x, image.middle.x, image.half.x) &
               within(row_y, centre.y, image.middle.y, image.half.y);
    }

    // Fills in all but the opacity and the cutoff. The image velocity is J u.
    template <class T>
    SPLAT_FN Footprint<T> project(const Posed<T>& p, const T& /*turn*/, Splat<T>& s) const {
        Sym2<T> projected;
        ewa::perspective(pinhole, p, s.centre, projected);
        const Footprint<T> footprint = ewa::add_blur(view.blur, projected);
        const PinholeJacobian<T> j(pinhole, p.position);
        s.conic = footprint.conic;
        s.velocity = {dot(j.x, p.velocity), dot(j.y, p.velocity)};
        s.depth = p.position.z;
        s.range = radius(projected);
        return footprint;
    }

    // Three standard deviations along the longer axis, with gsplat's floor on the root.
    template <class T>
    SPLAT_FN T radius(const Sym2<T>& projected) const {
        const T middle = 0.5f * (projected.xx + projected.yy) + view.blur, gap = 0.5f * (projected.xx - projected.yy);
        const T longest = middle + sqrt(max(gap * gap + projected.xy * projected.xy, 0.01f));
        return clamp(3.f * sqrt(longest), 0.f, 1e9f);
    }

    template <class T>
    SPLAT_FN Posed<T> project_vjp(const Posed<T>& p, const T& /*turn*/, const Splat<T>& /*s*/,
                                  const Footprint<T>& footprint, const Splat<T>& v_s, const T& v_compensation) const {
        Posed<T> v_p;
        const Sym2<T> v_projected = ewa::add_blur_vjp(view.blur, footprint, Footprint<T>{v_s.conic, v_compensation});
        ewa::perspective_vjp(pinhole, p, v_s.centre, v_projected, v_p);
        const PinholeJacobian<T> j(pinhole, p.position);
        v_p.velocity = j.x * v_s.velocity.x + j.y * v_s.velocity.y;
        v_p.position = v_p.position + j.vjp(p.velocity * v_s.velocity.x, p.velocity * v_s.velocity.y);
        v_p.position.z = v_p.position.z + v_s.depth;
        return v_p;
    }

    template <class T>
    static SPLAT_FN T range(const Splat<float>& s, const Ray<T>&, const Vec2<T>&) {
        return s.depth;
    }

    template <class T>
    static SPLAT_FN void range_vjp(const Ray<T>&, const Vec2<T>&, const T& v_range, Splat<T>& v_s) {
        v_s.depth = v_s.depth + v_range;
    }

    // The ray in a tile's slot, and its place in the outputs, or -1. Slots follow a Z curve, so that the lanes of
    // a vector or a warp are neighbours.
    SPLAT_FN int ray(int tile, int slot, Ray<float>& result) const {
        const auto even_bits = [](int n) { return (n & 1) | (n >> 1 & 2) | (n >> 2 & 4) | (n >> 3 & 8); };
        const int x = tile % view.columns * kTileSide + even_bits(slot);
        const int y = tile / view.columns * kTileSide + even_bits(slot >> 1);
        result = box(float(x), float(y), 1, 1).middle;
        return x < view.width && y < view.height ? y * view.width + x : -1;
    }

    // The tiles in which to look for a splat.
    SPLAT_FN TileRange tiles_around(const Splat<float>& s) const {
        const float half_time = whole_image().half.time;
        const Vec2<float> size = extent(s);
        const float half_x = size.x + abs(s.velocity.x) * half_time, half_y = size.y + abs(s.velocity.y) * half_time;
        const auto tile_at = [](float pixel, int tiles) { return int(clamp(pixel / kTileSide, 0.f, tiles - 1.f)); };
        return {tile_at(s.centre.x - half_x, view.columns), tile_at(s.centre.x + half_x, view.columns),
                tile_at(s.centre.y - half_y, view.rows), tile_at(s.centre.y + half_y, view.rows)};
    }

    SPLAT_FN Box<float> whole_image() const { return box(0.f, 0.f, view.width, view.height); }

    template <class T>
    SPLAT_FN Box<T> tile_box(const T& column, const T& row) const {
        return box<T>(column * float(kTileSide), row * float(kTileSide), kTileSide, kTileSide);
    }

    // The centres of a rectangle of pixels. Time is 0 in the middle of the image.
    template <class T>
    SPLAT_FN Box<T> box(const T& left, const T& top, int width, int height) const {
        const T x = left + 0.5f * width, y = top + 0.5f * height;
        const float half_x = 0.5f * (width - 1), half_y = 0.5f * (height - 1);
        const T time = (x - 0.5f * view.width) * view.seconds_per_x + (y - 0.5f * view.height) * view.seconds_per_y;
        return {{x, y, time, 0.f},
                {half_x, half_y, half_x * abs(view.seconds_per_x) + half_y * abs(view.seconds_per_y), 0.f}};
    }
};

// For blending's backward pass alone: it also sums the absolute gradients of the centre over the pixels, as gsplat's
// absgrad does. They take the places of `cutoff` and `range`, which have no gradient.
struct AbsgradCamera : Camera {
    static constexpr int kGradients = 11;
    static constexpr bool kAbsgrad = true;

    SPLAT_FN explicit AbsgradCamera(const View& v) : Camera(v) {}
};

}  // namespace splatad
