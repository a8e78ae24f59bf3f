// The terms that compare a render with its capture, with their gradients.
#pragma once

#include "../training_arguments.h"
#include "pixels.h"

namespace splatad::pixel {

SPLAT_FN Real sign(const Real& x) { return select(x > 0.f, Real(1.f), select(x < 0.f, Real(-1.f), Real(0.f))); }

// One step of Newton's method, since a CPU's vector logarithm is good to five digits only.
SPLAT_FN Real fine_log(const Real& x) {
    const Real rough = log(x);
    return rough + (x * exp(-rough) - 1.f);
}

SPLAT_FN Real inside_mask(const ImageLossArgs& args, const Pixels& pixels) {
    return args.mask ? look_up(args.mask + pixels.place() - pixels.column, to_word(pixels.columns())) : Real(1.f);
}

// How far a colour lies beyond white or black, with its sign, where the truth does not.
SPLAT_FN Vec3<Real> overshoot(const ImageLossArgs& args, const Pixels& pixels, const Vec3<Real>& truth) {
    const auto beyond = [](const Real& colour, const Real& wanted) {
        const Real clipped = clamp(colour, 0.f, 1.f);
        return select(clipped == wanted, Real(0.f), colour - clipped);
    };
    const Vec3<Real> colour = get_triple(pixels, args.unclipped) * inside_mask(args, pixels);
    return {beyond(colour.x, truth.x), beyond(colour.y, truth.y), beyond(colour.z, truth.z)};
}

SPLAT_FN void image_errors(const ImageLossArgs& args, const Pixels& pixels) {
    const Vec3<Real> truth = get_triple(pixels, args.truth), error = get_triple(pixels, args.rgb) - truth;
    const Vec3<Real> beyond = overshoot(args, pixels, truth);
    pixels.set(args.errors, abs(error.x) + abs(error.y) + abs(error.z), 0);
    pixels.set(args.errors, dot(error, error), 1);
    pixels.set(args.errors, abs(beyond.x) + abs(beyond.y) + abs(beyond.z), 2);
    pixels.set(args.errors, inside_mask(args, pixels), 3);
}

// Means are over the mask. rms = √(mean square + 10⁻⁸), which has a slope at 0.
SPLAT_FN void image_terms(const ImageTermsArgs& args, const Pixels&) {
    const float share = max(args.sums[3] / args.pixels, 1e-6f), per_value = 1.f / (3.f * args.pixels * share);
    const float root = sqrt(args.sums[1] * per_value + 1e-8f);
    args.slopes[0] = args.l1 * per_value;
    args.slopes[1] = args.rms * per_value / (2.f * root);
    args.slopes[2] = args.overshoot * per_value;
    args.slopes[3] = -args.ssim / share;
    args.terms[0] = args.l1 * per_value * args.sums[0];
    args.terms[1] = args.rms * root;
    args.terms[2] = args.overshoot * per_value * args.sums[2];
    args.terms[3] = args.ssim / share * (1.f - *args.similarity);
}

SPLAT_FN void image_loss_backward(const ImageLossArgs& args, const Pixels& pixels) {
    const auto v_sum = [&](int term) { return args.v_terms[term] * args.slopes[term]; };
    const float v_absolute = v_sum(0), v_squared = v_sum(1), v_beyond = v_sum(2);
    const Vec3<Real> truth = get_triple(pixels, args.truth), error = get_triple(pixels, args.rgb) - truth;
    const auto v_error = [&](const Real& x) { return v_absolute * sign(x) + 2.f * v_squared * x; };
    const auto v_overshoot = [&](const Real& x) { return v_beyond * sign(x); };
    set_triple(pixels, args.v_rgb, each(error, v_error));
    set_triple(pixels, args.v_unclipped, each(overshoot(args, pixels, truth), v_overshoot));
    if (pixels.place() == 0) *args.v_similarity = v_sum(3);
}

SPLAT_FN Real get_strided(const Pixels& rays, const float* values, int stride) {
    return stride == 1 ? rays.get(values) : look_up(values, to_word(rays.columns()) * stride);
}

// With its sign.
SPLAT_FN Real range_error(const SweepLossArgs& args, const Pixels& rays) {
    const Real measured = rays.get(args.measured_ranges);
    return select(measured == 0.f, Real(0.f), get_strided(rays, args.ranges, args.ranges_stride) - measured);
}

SPLAT_FN void range_errors(const SweepLossArgs& args, const Pixels& rays) {
    rays.set(args.errors, abs(range_error(args, rays)));
}

// Added to a ray's agreement, so that a return which nothing in the scene explains has a bounded pull.
constexpr float kStrayShare = 0.05f;

// Writes the terms, or their gradients if it is given `v_terms`.
SPLAT_FN void sweep_loss(const SweepLossArgs& args, const Pixels& rays) {
    const auto give = [&](int term, const Real& weight, const Real& value, const Real& slope) {
        if (args.v_terms) rays.set(args.gradients, args.v_terms[term] * weight * slope, term);
        else rays.set(args.terms, weight * value, term);
    };
    // Binary cross-entropy = max(x, 0) − x y + log(1 + e^−|x|), whose slope is sigmoid(x) − y.
    const Real logit = get_strided(rays, args.drop_logits, args.drop_logits_stride), small = exp(-abs(logit));
    const Real dropped = select(rays.get(args.measured_ranges) == 0.f, Real(1.f), Real(0.f));
    const Real chance = select(logit < 0.f, small, Real(1.f)) / (1.f + small);
    give(0, args.ray_drop, max(logit, 0.f) - logit * dropped + fine_log(1.f + small), chance - dropped);

    const Real error = range_error(args, rays);
    const Real counts = args.worst_error ? select(abs(error) <= *args.worst_error, 1.f - dropped, 0.f) : 1.f - dropped;
    const Real agreement = get_strided(rays, args.agreements, args.agreements_stride) + kStrayShare;
    const Real brighter = rays.get(args.intensities) - rays.get(args.measured_intensities);
    give(1, args.range * counts, abs(error), sign(error));
    give(2, args.agreement * counts, -fine_log(agreement / (1.f + kStrayShare)), -1.f / agreement);
    give(3, args.intensity * counts, brighter * brighter, 2.f * brighter);
    give(4, args.line_of_sight * counts, get_strided(rays, args.lines_of_sight, args.lines_of_sight_stride), 1.f);
}

}  // namespace splatad::pixel
