// From the light that each pixel has gathered to the relit picture: the recorded light, the sky, the lamps themselves
// as a lens shows them, and the tone mapping.
#pragma once

#include "reflectance.h"

namespace splatad::pixel {

enum ToneMapping { kClip, kReinhard, kFilmic };

constexpr float kMiddleGrey = 0.15f;     // in linear light
constexpr float kHorizonHeight = 0.12f;  // the sine of the elevation over which the horizon's colour fades by e
// The brightness of a lamp's glow beside its own, and the radii over which it spreads.
constexpr float kVeil = 0.004f, kGlowReach = 14.f;

static_assert(sizeof(GlareRow) == 11 * sizeof(int));

SPLAT_FN const GlareRow& glare_row(const int* table, int row) { return reinterpret_cast<const GlareRow*>(table)[row]; }

// The sine of the elevation of a pixel's ray.
SPLAT_FN Real elevation(const PixelRays& rays, const Triple& up, const Pixels& pixels) {
    return dot(normalised(ray_of(rays, pixels)), vector_of(up));
}

SPLAT_FN Real srgb_to_linear(const Real& x) {
    const Real curve = exp(2.4f * log((max(x, 0.04045f) + 0.055f) * (1.f / 1.055f)));
    return select(x > 0.04045f, curve, max(x, 0.f) * (1.f / 12.92f));
}

// Clipped to 0 to 1.
SPLAT_FN Real linear_to_srgb(const Real& x) {
    const Real curve = 1.055f * exp(log(clamp(x, 0.0031308f, 1.f)) * (1.f / 2.4f)) - 0.055f;
    return clamp(select(x > 0.0031308f, curve, 12.92f * x), 0.f, 1.f);
}

// A share of a lamp's brightness, by how much of its bulb shows in every `width`th row of the square around it.
SPLAT_FN void show_bulbs(const BulbArgs& args, const Pixels& pixels) {
    const GlareRow& lamp = glare_row(args.glares, pixels.row);
    const auto first = [&](float middle) { return int(max(middle - lamp.radius, 0.f)); };
    const auto end = [&](float middle, int side) { return int(min(middle + lamp.radius + 1.f, float(side))); };
    const int top = first(lamp.row), bottom = end(lamp.row, args.image_height);
    const int left = first(lamp.column), right = end(lamp.column, args.image_width);
    const float radiance = lamp.radiance * beam(light_row(args.lights, pixels.row), vector_of<float>(lamp.to_camera));
    const float brightness = radiance < 1e-3f ? 0.f : radiance / (1.f + radiance * kVeil);
    pixels.one_by_one([&](long long place, int lane) {
        float shown = 0.f;
        for (int row = top + pixels.column + lane; row < bottom; row += args.width) {
            for (int column = left; column < right; ++column) {
                const long long at = (long long)row * args.image_width + column;
                shown += args.depth[at] > 0.f && args.depth[at] < lamp.behind ? args.sky[at] : 1.f;
            }
        }
        args.brightness[place] = brightness * shown / max(float(bottom - top) * float(right - left), 1.f);
    });
}

// All the lamps' bulbs and their glow.
SPLAT_FN Vec3<Real> glare_at(const ComposeArgs& args, const Pixels& pixels) {
    Vec3<Real> sum{0.f, 0.f, 0.f};
    SPLAT_LOOP
    for (int index = 0; index < args.glare_count; ++index) {
        const GlareRow& lamp = glare_row(args.glares, index);
        const float down = pixels.row + 0.5f - lamp.row;
        if (abs(down) > kGlowReach * lamp.radius || args.brightness[index] == 0.f) continue;
        const Real square = (squared(pixels.columns() + (0.5f - lamp.column)) + down * down) / squared(lamp.radius);
        const Real window = max(1.f - square * (1.f / squared(kGlowReach)), 0.f);
        if (!any(window > 0.f)) continue;
        const Real veil = kVeil * window * window / ((1.f + square) * sqrt(sqrt(1.f + square)));
        const Real glow = select(window > 0.f, veil + exp(max(-2.5f * square, -50.f)), Real(0.f));
        sum = sum + vector_of(lamp.colour) * (glow * args.brightness[index]);
    }
    return sum;
}

SPLAT_FN Real tone_mapped(const ComposeArgs& args, const Real& linear) {
    const Real light = linear * args.gain;
    if (args.tone_mapping == kReinhard) return light / (light + 1.f);
    return args.tone_mapping == kFilmic ? 1.f - exp(-light) : light;
}

SPLAT_FN void compose(const ComposeArgs& args, const Pixels& pixels) {
    const Vec3<Real> colour = get_triple(pixels, args.colour), glare = glare_at(args, pixels);
    const Real sky = pixels.get(args.sky);
    const Real solid = squared(pixels.get(args.alpha));  // or what is all but clear would shine
    const bool has_sky = any(sky > 0.f);
    const Real low = has_sky ? exp(max(elevation(args.rays, args.up, pixels), 0.f) * (-1.f / kHorizonHeight)) : 0.f;
    const Vec3<Real> sky_gain = mix(vector_of(args.overhead), vector_of(args.horizon), low);
    Vec3<Real> picture;
    SPLAT_UNROLL
    for (int c = 0; c < 3; ++c) {
        const Real recorded = srgb_to_linear(fields(colour)[c]);
        // Middle grey stays, and what is brighter is pressed towards it.
        const Real albedo = recorded / (recorded * (args.flatten / kMiddleGrey) + (1.f - args.flatten + 1e-9f));
        Real light = pixels.get(args.gloss, c) * solid + squared(pixels.get(args.diffuse, c)) * albedo +
                     recorded * args.recorded;
        // Splats blend in sRGB, for which the root stands in.
        if (has_sky) light = squared(mix(sqrt(light), sqrt(max(recorded * fields(sky_gain)[c], 0.f)), sky));
        light = tone_mapped(args, light + fields(glare)[c]);
        // The curves do not quite undo each other, and a pixel whose light is unchanged is to keep its bits.
        const Condition unchanged = abs(light - recorded) < 1e-6f * recorded;
        fields(picture)[c] = select(unchanged, min(fields(colour)[c], 1.f), linear_to_srgb(light));
    }
    set_triple(pixels, args.picture, picture);
}

}  // namespace splatad::pixel
