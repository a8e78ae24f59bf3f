// A camera with any lens but a plain pinhole. Its splats are binned and blended as a Camera's.
#pragma once

#include "camera.h"
#include "lens.h"

namespace splatad {

struct LensCamera : Camera {
    const LensModel& lens;

    SPLAT_FN explicit LensCamera(const View& v) : Camera(v), lens(*reinterpret_cast<const LensModel*>(v.lens)) {}

    // z has no meaning past 90° from the axis.
    template <class T>
    SPLAT_FN T depth(const Vec3<T>& position) const {
        return view.depth_is_range ? length(position) : position.z;
    }

    // z − cos(farthest) · range, which is negative outside the cone of all that is drawn. It changes by at most 2 m
    // in a metre.
    template <class T>
    SPLAT_FN T within_cone(const Vec3<T>& position) const {
        return view.projection == kParallel ? T(kHuge) : position.z - lens.cos_farthest * length(position);
    }

    // True only if `may_see` is false throughout a ball.
    SPLAT_FN bool misses(const Ball<float>& b) const {
        return depth(b.centre) + b.radius < view.near_plane || depth(b.centre) - b.radius > view.far_plane ||
               within_cone(b.centre) < -2.f * b.radius;
    }

    // Whether a ball of `reach` standard deviations `sigma` can show in the image.
    template <class T>
    SPLAT_FN auto may_see(const Posed<T>& p, const T& sigma, const T& reach, const T& /*turn*/) const {
        auto seen = (depth(p.position) >= view.near_plane) & (depth(p.position) <= view.far_plane) &
                    (within_cone(p.position) >= 0.f);
        if (any(seen)) {
            const Landing<T> l = land(lens, view.projection, pinhole, p.position);
            seen = seen & reaches_image(p, sigma, reach, l.place, l.x, l.y);
        }
        return seen;
    }

    // Fills in all but the opacity and the cutoff: Σᴵ = J Σ Jᵀ, and the image velocity is J u.
    template <class T>
    SPLAT_FN Footprint<T> project(const Posed<T>& p, const T& /*turn*/, Splat<T>& s) const {
        const Landing<T> l = land(lens, view.projection, pinhole, p.position);
        const Vec3<T> along_y = p.covariance * l.y;
        const Sym2<T> projected{dot(l.x, p.covariance * l.x), dot(l.x, along_y), dot(l.y, along_y)};
        const Footprint<T> footprint = ewa::add_blur(view.blur, projected);
        s.centre = l.place;
        s.conic = footprint.conic;
        s.velocity = {dot(l.x, p.velocity), dot(l.y, p.velocity)};
        s.depth = depth(p.position);
        s.range = radius(projected);
        return footprint;
    }

    template <class T>
    SPLAT_FN Posed<T> project_vjp(const Posed<T>& p, const T& /*turn*/, const Splat<T>& s,
                                  const Footprint<T>& footprint, const Splat<T>& v_s, const T& v_compensation) const {
        const Landing<T> l = land(lens, view.projection, pinhole, p.position);
        const Sym2<T> v_projected = ewa::add_blur_vjp(view.blur, footprint, Footprint<T>{v_s.conic, v_compensation});
        // With G the symmetric gradient of J Σ Jᵀ, these are the rows of 2 G J.
        const Vec3<T> twice_x = l.x * (2.f * v_projected.xx) + l.y * v_projected.xy;
        const Vec3<T> twice_y = l.y * (2.f * v_projected.yy) + l.x * v_projected.xy;
        const Landing<T> v_l{v_s.centre, p.covariance * twice_x + p.velocity * v_s.velocity.x,
                             p.covariance * twice_y + p.velocity * v_s.velocity.y};
        const Vec3<T> deeper = view.depth_is_range ? p.position * (1.f / s.depth) : Vec3<T>{0.f, 0.f, 1.f};
        return {land_vjp(lens, view.projection, pinhole, p.position, v_l) + deeper * v_s.depth,
                l.x * v_s.velocity.x + l.y * v_s.velocity.y,
                outer(l.x * T(0.5f), twice_x) + outer(l.y * T(0.5f), twice_y)};
    }
};

}  // namespace splatad
