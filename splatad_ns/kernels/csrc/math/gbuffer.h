// The steps from a camera's splats to its G-buffer. Nearness is 1 / depth, which is linear across a plane.
#pragma once

#include "camera.h"
#include "compose.h"
#include "shading.h"

namespace splatad::pixel {

// The splats with the opacities that they have as surfaces, and a row of features for each.
SPLAT_FN void firm_splats(const FirmArgs& args, const Pixels& pixels) {
    pixels.one_by_one([&](long long place, int /*lane*/) {
        Splat<float> s = load<Splat, Camera::kFloats>(args.splats, place);
        const Vec2<float> firmness = load<Vec2>(args.firmness, args.ids[2 * place]);
        s.opacity *= firmness.x;
        s.cutoff = s.cutoff >= 0.f ? max(s.cutoff + firmness.y, -1.f) : -1.f;
        store<Splat, Camera::kFloats>(args.firm, place, s);
        store<Vec2>(args.own_features, place, load<Vec2>(args.features, args.ids[2 * place]));
    });
}

// A step is an edge if it is so many tolerances high, across the surface, or this share of the depth.
constexpr float kEdgeBump = 4.f, kSteepestEdge = 0.12f;
constexpr float kDepthNoise = 0.01f;  // a step below this share of the depth is never one

// A bump of height h on a plane at distance d changes nearness by the share h / d, and 1 / d is about the sum of
// nearness and its slopes.
SPLAT_FN Real edge_threshold(const BilateralArgs& args, const Pixels& pixels, const Real& nearness) {
    const int step = args.threshold_step;
    const auto change = [&](int down, int right) SPLAT_LAMBDA {
        return abs(pixels.get_beside(args.source, down, right) - pixels.get_beside(args.source, -down, -right));
    };
    const Real slopes = (change(0, step) + change(step, 0)) * (args.pixels_per_radian / (2 * step));
    return min((slopes + nearness) * (kEdgeBump * args.tolerance) + kDepthNoise, kSteepestEdge) * nearness + 1e-20f;
}

// One pass along one axis. Opposite neighbours are weighed together, by how far their mean lies from the middle pixel,
// so a plane stays just as it is and nothing is smoothed across an edge.
SPLAT_FN void bilateral(const BilateralArgs& args, const Pixels& pixels) {
    const Real middle = pixels.get(args.source);
    if (args.threshold_step) pixels.set(args.thresholds, edge_threshold(args, pixels, middle));
    const Real before = pixels.get_beside(args.source, -args.down, -args.right);
    const Real pull = 0.5f * (before + pixels.get_beside(args.source, args.down, args.right)) - middle;
    const Real weight = max(1.f - squared(pull / pixels.get(args.thresholds)), 0.f);
    const Real change = 0.6f * pull * weight * weight;
    pixels.set(args.target, middle + select(is_inner(pixels, args.down, args.right), change, Real(0.f)));
}

// Towards the neighbour that differs less, since the other may lie across an edge. At the border there is only one.
template <class At>
SPLAT_FN Real gentler_slope(const Pixels& pixels, int down, int right, At at) {
    const Real before = at(0, 0) - at(-down, -right), after = at(down, right) - at(0, 0);
    const Real gentler = select(abs(before) > abs(after), after, before);
    return select(is_inner(pixels, down, right), gentler, before + after);
}

// The slopes of a lens's rays.
SPLAT_FN Vec3<Real> ray_slope(const PixelRays& rays, const Pixels& pixels, int down, int right) {
    if (!rays.table) return {right * rays.across, down * rays.down, 0.f};
    const auto along = [&](int axis) SPLAT_LAMBDA {
        return gentler_slope(pixels, down, right, [&](int rows, int columns) SPLAT_LAMBDA {
            const long long row = int(clamp(float(pixels.row + rows), 0.f, pixels.height - 1.f));
            const Real column = clamp(pixels.columns() + float(columns), 0.f, pixels.width - 1.f);
            return look_up(rays.table + 3 * row * pixels.width + axis, to_word(3.f * column));
        });
    };
    return {along(0), along(1), along(2)};
}

// On the plane n·p = −1, nearness is −n·ray, so it and its two slopes give n.
SPLAT_FN void depth_normals(const NormalsArgs& args, const Pixels& pixels) {
    const auto at = [&](int down, int right) SPLAT_LAMBDA { return pixels.get_beside(args.nearness, down, right); };
    const Vec3<Real> ray = ray_of(args.rays, pixels);
    const Vec3<Real> right = ray_slope(args.rays, pixels, 0, 1), below = ray_slope(args.rays, pixels, 1, 0);
    const Vec3<Real> normal = cross(below, ray) * gentler_slope(pixels, 0, 1, at) +
                              cross(ray, right) * gentler_slope(pixels, 1, 0, at) +
                              cross(right, below) * (at(0, 0) + 1e-6f);
    // A pixel's area is so small that its square would underflow.
    const Real largest = max(max(max(abs(normal.x), abs(normal.y)), abs(normal.z)), 1e-30f);
    set_vector(pixels, args.normals, normalised(normal * (-1.f / largest)));
}

// A median of three across, and then down.
SPLAT_FN void despeckle(const DespeckleArgs& args, const Pixels& pixels) {
    const auto median = [](const Real& a, const Real& b, const Real& c) { return clamp(b, min(a, c), max(a, c)); };
    for (int plane = 0; plane < 3; ++plane) {
        const auto row = [&](int down) SPLAT_LAMBDA {
            const auto at = [&](int right) SPLAT_LAMBDA { return pixels.get_beside(args.source, down, right, plane); };
            return median(at(-1), at(0), at(1));
        };
        pixels.set(args.target, median(row(-1), row(0), row(1)), plane);
    }
}

// The depth z holds at the middle of the readout, but a pixel's ray has its line's time t, so a point that moves at v
// is then at ray · (z + ż t) − v t.
SPLAT_FN void unproject(const UnprojectArgs& args, const Pixels& pixels) {
    const Real nearness = pixels.get(args.nearness);
    const Real depth = select(nearness > 0.f, 1.f / max(nearness, 1e-12f), Real(0.f));
    const Real time = (pixels.columns() + 0.5f * (1 - args.width)) * args.seconds_per_x +
                      (pixels.row + 0.5f * (1 - args.height)) * args.seconds_per_y;
    const Vec3<Real> ray = ray_of(args.rays, pixels), still = ray * depth;
    const Vec3<Real> linear = uniform(load<Vec3>(args.motion, 0)), angular = uniform(load<Vec3>(args.motion, 1));
    const Vec3<Real> velocity = linear + cross(angular, still);
    const Real deepening = args.depth_is_range ? dot(ray, velocity) : velocity.z;
    const Vec3<Real> point = still + (ray * deepening - velocity) * time;
    const Mat3<Real> axes{vector_of(args.right), vector_of(args.down), vector_of(args.ahead)};
    pixels.set(args.depth, depth);
    set_vector(pixels, args.points, vector_of(args.position) + point * axes);
    set_vector(pixels, args.normals, normalised(get_vector(pixels, args.facing) * axes));
}

constexpr float kOpenCover = 0.3f;  // the cover below which the sky's flood may start
// The sky's least blue, and the most by which its red exceeds its blue.
constexpr float kDarkestSky = 0.55f, kWarmestSky = 0.03f;
// In the top row it also starts where blue is so far above red, and so bright, on so little that was measured.
constexpr float kSkyBlue = 0.12f, kSkyBright = 0.75f, kUnmeasured = 0.1f;
constexpr float kSmoothColour = 4.f;  // the change of colour per radian that is no edge
constexpr float kNearestSky = 800.f;  // tolerances from the camera within which the flood does not start
// The edges per radian that it meets on a colour unlike the sky's, on what is very near, and on what was measured.
constexpr float kUnlikeToll = 200.f, kNearToll = 4.f, kMeasuredToll = 10.f;

// Where the flood of lighting/sky.py starts, and what each of its steps costs.
SPLAT_FN void sky_tolls(const SkyTollArgs& args, const Pixels& pixels) {
    const Vec3<Real> colour = get_vector(pixels, args.colour);
    const Real depth = pixels.get(args.depth), measured = pixels.get(args.measured);
    const Real unlike = max(kDarkestSky - colour.z, 0.f) + 2.f * max(colour.x - colour.z - kWarmestSky, 0.f) -
                        10.f * min(elevation(args.rays, args.up, pixels), 0.f);
    const Real near = select(depth > 0.f, max(1.f - depth / (kNearestSky * args.tolerance), 0.f), Real(0.f));
    const Condition unpainted = (colour.z - colour.x < kSkyBlue) | (colour.z < kSkyBright) | (measured > kUnmeasured);
    Real distance = max(pixels.get(args.cover) - kOpenCover, 0.f) + near;
    if (pixels.row == 0) distance = select(unpainted, distance, Real(0.f));  // lower down, a white wall would pass
    pixels.set(args.distances, min((distance + unlike) * 1e3f, 1.f));
    pixels.set(args.unlike, unlike);

    const float pixel_angle = 1.f / args.pixels_per_radian;
    const Real toll = unlike * kUnlikeToll + select(unpainted, near * kNearToll, Real(0.f)) + measured * kMeasuredToll;
    SPLAT_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
        Real step = kSmoothColour * pixel_angle;
        SPLAT_UNROLL
        for (int c = 0; c < 3; ++c)
            step = max(step, abs(fields(colour)[c] - pixels.get_beside(args.colour, axis - 1, -axis, c)));
        pixels.set(args.tolls, min(step + (toll - kSmoothColour) * pixel_angle, args.most), axis);
    }
}

}  // namespace splatad::pixel
