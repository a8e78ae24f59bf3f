// Deferred shading: each pixel goes through the whole table of lights, first to mark the shadow pages that it needs
// and then, once those are rendered, to gather its light.
#pragma once

#include "shadow_maps.h"

namespace splatad::pixel {

SPLAT_FN Receiver receiver_at(const ShadeArgs& args, const Pixels& pixels) {
    return {get_vector(pixels, args.points), get_vector(pixels, args.normals), pixels.get(args.depth)};
}

// visit(index, arriving light, n·l, the pixels that it reaches) for each light that would show without its shadows.
// With a negative `dimmest`, every light reaches every surface.
template <class Visit>
SPLAT_FN void for_each_light(const ShadeArgs& args, const Pixels& pixels, const Receiver& at, Visit visit) {
    const Condition shown = at.depth > 0.f, is_land = pixels.get(args.sky) < 1.f;
    if (!any(shown & (is_land | (Real(args.dimmest) < 0.f)))) return;
    SPLAT_LOOP
    for (int index = 0; index < args.light_count; ++index) {
        const Arriving arrives = arriving(light_row(args.lights, index), at.point, args.tolerance);
        const Real facing = dot(at.normal, arrives.to_light);
        const Real amount = select(is_land & (facing > kFacingAway), arrives.amount, Real(0.f));
        const Condition reached = shown & (amount > args.dimmest);
        if (any(reached)) visit(index, arrives, facing, reached);
    }
}

SPLAT_FN void mark_pages(const ShadeArgs& args, const Pixels& pixels) {
    const Receiver at = receiver_at(args, pixels);
    const auto visit = [&](int index, const Arriving& arrives, const Real& facing, Condition reached) SPLAT_LAMBDA {
        const LightRow& light = light_row(args.lights, index);
        if (light.layout == kNoPages) return;
        if (light.layout == kOnePage) return mark(args.needed + light.first_page, Index{}, reached);
        const MapPlace place = map_place(args, light, at, arrives, facing);
        mark(args.needed + light.first_page, to_word(place.page), reached & place.mapped);
    };
    for_each_light(args, pixels, at, visit);
}

// `visibility` starts at 1.
SPLAT_FN void test_shadows(const ShadeArgs& args, const Pixels& pixels) {
    const Receiver at = receiver_at(args, pixels);
    const auto visit = [&](int index, const Arriving& arrives, const Real& facing, Condition reached) SPLAT_LAMBDA {
        const LightRow& light = light_row(args.lights, index);
        if (light.layout == kNoPages) return;
        const Real seen = visibility(args, index, map_place(args, light, at, arrives, facing));
        pixels.set(args.visibility, select(reached, seen, Real(1.f)), index);
    };
    for_each_light(args, pixels, at, visit);
}

SPLAT_FN void gather_light(const ShadeArgs& args, const Pixels& pixels) {
    const Receiver at = receiver_at(args, pixels);
    const auto material = [&](int plane, float otherwise) {
        const Real own = args.material ? pixels.get(args.material, plane) : Real(otherwise);
        return select(own == own, own, Real(otherwise));
    };
    const Vec3<Real> to_eye = normalised(vector_of(args.eye) - at.point);
    const Reflector surface(dot(at.normal, to_eye), material(0, args.roughness), material(1, args.specular));
    Vec3<Real> diffuse = get_vector(pixels, args.diffuse), gloss{0.f, 0.f, 0.f};
    const auto visit = [&](int index, const Arriving& arrives, const Real& facing, Condition reached) SPLAT_LAMBDA {
        const LightRow& light = light_row(args.lights, index);
        Real amount = arrives.amount;
        if (light.layout != kNoPages)
            amount = amount * visibility(args, index, map_place(args, light, at, arrives, facing));
        const Reflected shares = surface.reflect(facing, dot(to_eye, arrives.to_light));
        diffuse = diffuse + vector_of(light.colour) * select(reached, shares.diffuse * amount, Real(0.f));
        gloss = gloss + vector_of(light.colour) * select(reached, shares.gloss * amount, Real(0.f));
    };
    for_each_light(args, pixels, at, visit);
    set_vector(pixels, args.diffuse, each(diffuse, [](const Real& x) { return sqrt(max(x, 0.f)); }));
    set_vector(pixels, args.gloss, gloss);
}

// Whether a pixel has neighbours so far away on both sides.
SPLAT_FN Condition is_inner(const Pixels& pixels, int down, int right) {
    const bool between_rows = pixels.row >= down && pixels.row + down < pixels.height;
    const float end = between_rows ? pixels.width - right : 0;
    return (pixels.columns() >= float(right)) & (pixels.columns() < end);
}

// One level of an à-trous blur, down and then across.
SPLAT_FN void soften(const SoftenArgs& args, const Pixels& pixels) {
    const int step = args.step;
    const Real down = select(is_inner(pixels, step, 0), Real(0.6f), Real(0.f));
    const Real across = select(is_inner(pixels, 0, step), Real(0.6f), Real(0.f));
    for (int plane = 0; plane < 3; ++plane) {
        const auto column = [&](int right) SPLAT_LAMBDA {
            const auto at = [&](int rows) SPLAT_LAMBDA { return pixels.get_beside(args.source, rows, right, plane); };
            return mix(at(0), 0.5f * (at(-step) + at(step)), down);
        };
        pixels.set(args.target, mix(column(0), 0.5f * (column(-step) + column(step)), across), plane);
    }
}

}  // namespace splatad::pixel
