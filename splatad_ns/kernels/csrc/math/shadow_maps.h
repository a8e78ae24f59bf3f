// Where a point lies in a light's shadow map, and how much of the light reaches it. lighting/shadow_pages.py gives the
// view of each page that is numbered here.
#pragma once

#include "reflectance.h"

namespace splatad::pixel {

enum PageLayout { kNoPages, kOnePage, kCubePages, kSunPages };

constexpr float kPageBorder = 2.f;  // texels, so that a filter never needs the next page
constexpr float kFinestLevel = -1.f, kCoarsestLevel = 14.f;  // a sun's texels are 2^level tolerances
constexpr float kSunWindow = 32.f;  // pages along each side of a level, around the camera
// A point is tested this far off its surface, so that the surface does not shade itself: in texels, and in as many
// texels and tolerances more where the light grazes it.
constexpr float kLiftTexels = 0.4f, kLiftGrazing = 2.f;
// A caster must be nearer to the light by so many tolerances and so many texels.
constexpr float kSlack = 2.f, kSlackTexels = 2.f;

struct Receiver {
    Vec3<Real> point, normal;
    Real depth;  // in the camera
};

struct MapPlace {
    Real page, x, y;
    Real limit;  // the depth before which a caster shades it
    Condition mapped;
};

// The level whose texels fit the pixel. Far from a pinhole's axis the depth says little of the distance, and a
// quarter of that keeps the point within the window.
SPLAT_FN Real sun_level(const ShadeArgs& args, const LightRow& sun, const Receiver& at) {
    const Real depth = max(at.depth, 0.25f * length(at.point - vector_of(args.eye)));
    const Real level = log(max(depth * (1.f / (sun.resolution * args.tolerance)), 1e-9f)) * kLog2E;
    return round(clamp(level, kFinestLevel, kCoarsestLevel)) - kFinestLevel;
}

// The grids are fixed in the world, and a page is numbered by its level and its cell modulo the window.
SPLAT_FN MapPlace on_sun_page(const ShadeArgs& args, const LightRow& sun, const Vec3<Real>& point, const Real& level,
                              const Real& texel) {
    const float inner = sun.page_width - 2.f * kPageBorder;
    const Vec3<Real> local = in_beam_axes(sun, point), eye = in_beam_axes(sun, vector_of(args.eye));
    const Real density = 1.f / texel, x = local.x * density, y = local.y * density;
    const Real column = round_down(x * (1.f / inner)), row = round_down(y * (1.f / inner));
    const auto wrapped = [](const Real& cell) { return to_number(to_word(cell) & unsigned(kSunWindow - 1.f)); };
    const Real aside = max(abs(local.x - eye.x), abs(local.y - eye.y)) * density;
    return {(level * kSunWindow + wrapped(row)) * kSunWindow + wrapped(column), x - column * inner + kPageBorder,
            y - row * inner + kPageBorder, local.z, aside < (0.5f * kSunWindow - 2.f) * inner};
}

// A cube's faces look along x, y, z, −x, −y and −z, without roll.
SPLAT_FN MapPlace on_lamp_page(const LightRow& lamp, const Vec3<Real>& point) {
    const Vec3<Real> ray = point - vector_of(lamp.position);
    Vec3<Real> local = in_beam_axes(lamp, ray);
    Real face = 0.f;
    if (lamp.layout == kCubePages) {
        const Condition along_x = abs(ray.x) >= max(abs(ray.y), abs(ray.z)), along_y = abs(ray.y) >= abs(ray.z);
        const auto by_axis = [&](const Real& x, const Real& y, const Real& z) {
            return select(along_x, x, select(along_y, y, z));
        };
        const Real ahead = by_axis(ray.x, ray.y, ray.z), sign = select(ahead < 0.f, Real(-1.f), Real(1.f));
        face = by_axis(0.f, 1.f, 2.f) + 1.5f * (1.f - sign);
        local = {sign * by_axis(-ray.y, ray.x, ray.y), by_axis(-ray.z, -ray.z, -ray.x), abs(ahead)};
    }
    const Real scale = lamp.resolution / max(local.z, 1e-6f);
    return {face, local.x * scale + 0.5f * lamp.page_width, local.y * scale + 0.5f * lamp.page_height, local.z,
            local.z == local.z};
}

// `facing` is the cosine between the normal and the light.
SPLAT_FN MapPlace map_place(const ShadeArgs& args, const LightRow& light, const Receiver& at, const Arriving& arrives,
                            const Real& facing) {
    Real level = 0.f, texel = arrives.distance * (1.f / light.resolution);
    if (light.layout == kSunPages) {
        level = sun_level(args, light, at);
        texel = to_number(1u << to_word(level)) * (0.5f * args.tolerance);
    }
    const Real grazing = squared(squared(1.f - abs(facing)));
    const Vec3<Real> lifted =
        at.point + at.normal * (grazing * (texel + args.tolerance) * kLiftGrazing + texel * kLiftTexels);
    MapPlace place =
        light.layout == kSunPages ? on_sun_page(args, light, lifted, level, texel) : on_lamp_page(light, lifted);
    place.limit = place.limit - (texel * kSlackTexels + kSlack * args.tolerance);
    return place;
}

// The first of three texels, and their weights by a quadratic B-spline, which gives a soft edge without steps.
struct Taps {
    Index first;
    Vec3<Real> weights;

    SPLAT_FN Taps(const Real& place, int side) {
        const Real held = clamp(place, 1.f, side - 1.001f), middle = round_down(held), after = held - middle;
        const Real low = 0.5f * squared(1.f - after), high = 0.5f * after * after;
        first = to_word(middle - 1.f), weights = {low, 1.f - low - high, high};
    }
};

// From 0 in shadow to 1, by percentage-closer filtering of 3 × 3 texels.
SPLAT_FN Real visibility(const ShadeArgs& args, int index, const MapPlace& place) {
    const LightRow& light = light_row(args.lights, index);
    const Real slot = look_up(args.slots + light.first_page, to_word(place.page));
    const Condition found = place.mapped & (slot >= 0.f);
    if (!any(found)) return 1.f;
    const Taps across(place.x, light.page_width), down(place.y, light.page_height);
    const unsigned width = light.page_width, height = light.page_height;
    const Index first = (to_word(max(slot, 0.f)) * height + down.first) * width + across.first;
    const auto along = [&](const float* row) SPLAT_LAMBDA {
        const auto tap = [&](int i, const Real& weight) SPLAT_LAMBDA {
            return select(look_up(row + i, first) > place.limit, weight, Real(0.f));
        };
        return tap(0, across.weights.x) + tap(1, across.weights.y) + tap(2, across.weights.z);
    };
    const float* texels = args.atlas + args.starts[index];
    const Vec3<Real> rows{along(texels), along(texels + width), along(texels + 2 * width)};
    return select(found, dot(rows, down.weights), Real(1.f));
}

}  // namespace splatad::pixel
