// From a pixel's blended colour to what the camera shows, in one pass:
// ((base + (1 − α) sky) (1 + gain) + bias) · flat field + (1 − α) background + glare, within 0 and 1.
// A pixel has sky or background, by whether it looks above the horizon.
#pragma once

#include "decoder_layers.h"

namespace splatad::pixel {

constexpr float kHorizon = -0.05f;  // the sine of the lowest elevation that shows sky

// A stereographic projection from straight down, which spends its texels near the horizon, as cameras do.
SPLAT_FN Vec2<Real> sky_place(const Vec3<Real>& direction) {
    const Real scale = 0.9f / (1.f + max(direction.z, kHorizon));
    return {direction.x * scale, direction.y * scale};
}

SPLAT_FN Vec3<Real> sky_at(const float* texels, int side, const Vec2<Real>& place) {
    const auto texel = [&](const Real& at) { return clamp((at + 1.f) * (0.5f * side) - 0.5f, 0.f, side - 1.f); };
    const Real x = texel(place.x), y = texel(place.y);
    const Real left = min(round_down(x), side - 2.f), top = min(round_down(y), side - 2.f);
    const Index corner = to_word(top * float(side) + left);
    const auto bilinear = [&](const float* plane) {
        const auto along = [&](const float* row) {
            return mix(look_up(row, corner), look_up(row + 1, corner), x - left);
        };
        return mix(along(plane), along(plane + side), y - top);
    };
    return {bilinear(texels), bilinear(texels + side * side), bilinear(texels + 2 * side * side)};
}

// Bilinear, and constant beyond the last nodes.
SPLAT_FN Vec3<Real> interpolated(const Nodes& nodes, const Pixels& pixels, float otherwise) {
    if (!nodes.colours) return {otherwise, otherwise, otherwise};
    const auto across = [&](auto column) { return min((column + 0.5f) * nodes.across, nodes.columns - 1.f); };
    const float y = min((pixels.row + 0.5f) * nodes.down, nodes.rows - 1.f);
    const int top = int(y), below = top + 1 < nodes.rows ? nodes.columns : 0, plane = nodes.rows * nodes.columns;
    const int last = int(min(across(float(pixels.last_column())) + 1.f, nodes.columns - 1.f));
    const Real x = across(pixels.columns());
    Vec3<Real> sum{0.f, 0.f, 0.f};
    for (int column = int(across(float(pixels.column))); column <= last; ++column) {
        const float* node = nodes.colours + top * nodes.columns + column;
        const auto down = [&](int c) { return mix(node[c * plane], node[c * plane + below], y - top); };
        sum = sum + Vec3<Real>{down(0), down(1), down(2)} * max(1.f - abs(x - float(column)), 0.f);
    }
    return sum;
}

struct Developed {
    Vec2<Real> place;
    Real clear, seen;
    Vec3<Real> sky, background, base, gain, decoded, flat_field, unclipped;
    Condition shows_sky;

    SPLAT_FN Developed(const DevelopArgs& args, const Pixels& pixels) {
        const Vec3<Real> direction = direction_of(args.rays, args.rotation, pixels);
        place = sky_place(direction), clear = 1.f - pixels.get(args.alpha);
        shows_sky = direction.z > (args.sky ? kHorizon : kHuge);
        sky = any(shows_sky) ? sky_at(args.sky, args.sky_side, place) : Vec3<Real>{0.f, 0.f, 0.f};
        sky = sky * select(shows_sky, Real(1.f), Real(0.f));
        background = uniform(load<Vec3>(args.background, 0)) * select(shows_sky, Real(0.f), Real(1.f));
        Real corrections[6];
        pixels.get_channels<6>(corrections, args.corrections, 6);
        base = get_triple(pixels, args.base, args.base_stride) + sky * clear;
        gain = {1.f + corrections[0], 1.f + corrections[1], 1.f + corrections[2]};
        decoded = times(base, gain) + Vec3<Real>{corrections[3], corrections[4], corrections[5]};
        flat_field = interpolated(args.flat_field, pixels, 1.f);
        seen = args.seen ? look_up(args.seen + pixels.place() - pixels.column, to_word(pixels.columns())) : Real(1.f);
        unclipped = (times(decoded, flat_field) + background * clear + interpolated(args.glare, pixels, 0.f)) * seen;
    }
};

SPLAT_FN void develop(const DevelopArgs& args, const Pixels& pixels) {
    const Vec3<Real> colour = Developed(args, pixels).unclipped;
    set_triple(pixels, args.unclipped, colour);
    // In this order a NaN stays one, and training can report it.
    set_triple(pixels, args.rgb, each(colour, [](const Real& x) { return min(Real(1.f), max(Real(0.f), x)); }));
}

SPLAT_FN void develop_backward(const DevelopArgs& args, const Pixels& pixels) {
    const Developed d(args, pixels);
    Vec3<Real> v{0.f, 0.f, 0.f};
    const auto passes = [](const Real& x) { return select((x >= 0.f) & (x <= 1.f), Real(1.f), Real(0.f)); };
    if (args.v_rgb) v = times(get_triple(pixels, args.v_rgb), each(d.unclipped, passes));
    if (args.v_unclipped) v = v + get_triple(pixels, args.v_unclipped);
    v = v * d.seen;
    const Vec3<Real> v_decoded = times(v, d.flat_field);
    const Vec3<Real> v_gain = times(v_decoded, d.base), v_base = times(v_decoded, d.gain);
    const Real v_corrections[6] = {v_gain.x, v_gain.y, v_gain.z, v_decoded.x, v_decoded.y, v_decoded.z};
    pixels.set_channels<6>(args.v_corrections, v_corrections);
    set_triple(pixels, args.v_base, v_base);
    pixels.set(args.v_alpha, -(dot(v_base, d.sky) + dot(v, d.background)));
    const long long planes = 3ll * args.height * args.width;
    set_vector(pixels, args.v_pixels, v_base * select(d.shows_sky, d.clear, Real(0.f)));
    set_vector(pixels, args.v_pixels + planes, times(v, d.decoded));
    set_vector(pixels, args.v_pixels + 2 * planes, v);
    pixels.set_channels<2>(args.sky_places, fields(d.place));
}

SPLAT_FN void quantise(const QuantiseArgs& args, const Pixels& values) {
    const Real levels = round(255.f * clamp(values.get(args.values), 0.f, 1.f));
    values.one_by_one([&](long long place, int lane) { args.bytes[place] = (unsigned char)lane_of(levels, lane); });
}

}  // namespace splatad::pixel

#define SPLAT_DECODER_KERNELS                                \
    SPLAT_PIXEL_KERNEL(decoder_inputs, DecoderInputsArgs)    \
    SPLAT_PIXEL_KERNEL(finish_layer, FinishLayerArgs)        \
    SPLAT_PIXEL_KERNEL(finish_block, FinishBlockArgs)        \
    SPLAT_PIXEL_KERNEL(develop, DevelopArgs)                 \
    SPLAT_PIXEL_KERNEL(develop_backward, DevelopArgs)        \
    SPLAT_PIXEL_KERNEL(quantise, QuantiseArgs)
