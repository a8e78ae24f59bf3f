// From a Gaussian to the splat with which it shades one page of a shadow map.
#pragma once

#include "../lighting_arguments.h"
#include "cull.h"
#include "texels.h"

namespace splatad {

// A Gaussian shades only what lies this many of its standard deviations behind its centre, along the ray. From its
// centre on, it would shade the rest of its own surface wherever the light falls at a slant.
constexpr float kCasterThickness = 2.f;
// One that is thicker than a measured surface may be misplaced, so it spares this many times its excess behind it,
// up to so many tolerances.
constexpr float kDoubt = 15.f, kMostDoubt = 200.f;
// Standard deviations from a lamp within which a Gaussian casts no shadow: it would be smeared over the whole page.
constexpr float kClearance = 1.5f;
// A texel's depth is that of the splat which takes its transmittance to this.
constexpr float kShaded = 0.5f;

// What a shadow needs of a Splat. Its depth is that of the Gaussian's far end, and may be negative under a sun.
template <class T>
struct ShadowSplat {
    Vec2<T> centre;
    Sym2<T> conic;
    T opacity, depth, cutoff;
};

SPLAT_FN const ShadowPage& shadow_page(const ShadowArgs& args, int page) {
    return reinterpret_cast<const ShadowPage*>(args.pages)[page];
}

// The Gaussians with their bodies as a page sees them, and the page as a camera's view. With every z at 1, a pinhole
// projects in parallel.
SPLAT_FN CullArgs page_scene(const ShadowArgs& args, int index) {
    const ShadowPage& page = shadow_page(args, index);
    CullArgs scene{};
    scene.view.intrinsics = &page.intrinsics_x.x;
    scene.view.width = page.width, scene.view.height = page.height;
    scene.view.columns = (page.width + Camera::kTileSide - 1) / Camera::kTileSide;
    scene.view.rows = (page.height + Camera::kTileSide - 1) / Camera::kTileSide;
    scene.view.near_plane = page.near_plane, scene.view.far_plane = page.far_plane, scene.view.blur = 0.3f;
    scene.gaussians = args.gaussians, scene.chunks = args.chunks;
    scene.gaussians.bodies += (long long)index * args.gaussians.body_count * kBodyFloats;
    scene.gaussians.present += (long long)index * args.gaussians.body_count;
    return scene;
}

struct LightView {
    const Camera camera;
    const bool parallel;
    const float tolerance, sure;

    SPLAT_FN LightView(const ShadowArgs& args, int page, const View& view)
        : camera(view), parallel(shadow_page(args, page).parallel), tolerance(args.tolerance), sure(args.sure) {}

    // True only if nothing in a ball can shade the page.
    SPLAT_FN bool misses(const Ball<float>& b) const {
        return parallel ? camera.misses_in_parallel(b) : camera.misses(b);
    }

    // The cutoff is negative for a Gaussian that shades nothing. Bodies are rigid.
    template <class T>
    SPLAT_FN ShadowSplat<T> cast(const Gaussian<T>& stored, const Body<T>& body, bool raw) const {
        const Gaussian<T> g = activate(stored, raw);
        const Vec3<T> scale{abs(g.scale.x), abs(g.scale.y), abs(g.scale.z)};
        const T most = max(max(scale.x, scale.y), scale.z), least = min(min(scale.x, scale.y), scale.z);
        Posed<T> p = pose(g, body);
        const Vec3<T> q = p.position;
        T depth;
        if (parallel) {
            depth = q.z + kCasterThickness * sqrt(max(p.covariance.z.z, 0.f));
            p.position.z = 1.f;
            p.covariance.x.z = 0.f, p.covariance.y.z = 0.f, p.covariance.z = {0.f, 0.f, 0.f};
        } else {
            depth = q.z * (1.f + kCasterThickness * sqrt(max(dot(q, p.covariance * q), 0.f)) / dot(q, q));
        }
        depth = depth + clamp((least - sure * tolerance) * kDoubt, 0.f, kMostDoubt * tolerance);

        ShadowSplat<T> s;
        Sym2<T> projected;
        ewa::perspective(camera.pinhole, p, s.centre, projected);
        const Footprint<T> footprint = ewa::add_blur(camera.view.blur, projected);
        s.conic = footprint.conic, s.opacity = g.opacity * footprint.compensation, s.depth = depth;
        // A CPU's exp makes a number of a NaN, so what went through it is checked as it was stored.
        const T sum = (stored.scale.x + stored.scale.y) + (stored.scale.z + stored.opacity) +
                      (s.centre.x + s.centre.y) + (depth + determinant(s.conic));
        auto shades = (body.present > 0.f) & (s.opacity >= kMinAlpha) & (s.conic.xx > 0.f) &
                      (determinant(s.conic) > 0.f) & all_finite(&sum, 1);
        if (!parallel)
            shades = shades & (q.z >= max(kClearance * most, camera.view.near_plane)) & (q.z <= camera.view.far_plane);
        s.cutoff = select(shades, log(s.opacity * (1.f / kMinAlpha)) + 1e-2f, T(-1.f));
        return s;
    }
};

template <class T>
SPLAT_FN TexelRange<T> texels_around(const ShadowSplat<T>& s, int width, int height) {
    return texels_around(s.centre, half_sides(s.conic, s.cutoff), width, height);
}

// A texel on its way through the splats, from near to far.
template <class T>
struct ShadowTexel {
    T transmittance, depth;

    SPLAT_FN auto is_open() const { return transmittance > kShaded; }

    SPLAT_FN void meet(float splat_depth, const T& alpha) {
        depth = select(is_open(), T(splat_depth), depth);
        transmittance = max(transmittance * (1.f - alpha), 0.5f * kShaded);  // never so small as to be denormal
    }

    // Infinite where the light passes.
    SPLAT_FN T result(float infinity) const { return select(is_open(), T(infinity), depth); }
};

}  // namespace splatad
