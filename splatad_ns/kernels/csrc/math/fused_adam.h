// A training step's work on the Gaussians after the backward pass: the regularisers, Adam and MCMC's noise.
#pragma once

#include "../arguments.h"
#include "ewa.h"

namespace splatad {

// PyTorch's Adam: value −= rate · m̂ / (√v̂ + ε). Moments that have all but died away become 0, since a CPU is slow on
// subnormal numbers.
struct Adam {
    const float keep_first, keep_second, epsilon;
    float rate = 0.f, per_root = 0.f;

    template <class Args, class Group>
    SPLAT_FN Adam(const Args& args, const Group& group)
        : keep_first(1.f - args.first_share), keep_second(1.f - args.second_share), epsilon(args.epsilon) {
        if (!group.gradients) return;
        rate = group.rate / -::expm1f(*group.steps * args.log_first_beta);
        per_root = 1.f / sqrt(-::expm1f(*group.steps * args.log_second_beta));
    }

    template <class Args, class T>
    SPLAT_FN T step(const Args& args, const T& value, const T& gradient, T& first, T& second) const {
        first = keep_first * first + args.first_share * gradient;
        second = keep_second * second + args.second_share * gradient * gradient;
        first = select(abs(first) < 1e-30f, T(0.f), first);
        second = select(second < 1e-36f, T(0.f), second);
        return value - rate * first / (sqrt(second) * per_root + epsilon);
    }
};

// The regularisers are the means of the opacities and of the scales. Each gives its term and that term's derivative.
struct NoPenalty {
    template <class T>
    SPLAT_FN Vec2<T> operator()(const T&) const { return {0.f, 0.f}; }
};

struct OpacityPenalty {
    float weight;

    template <class T>
    SPLAT_FN Vec2<T> operator()(const T& logit) const {
        const T opacity = 1.f / (1.f + exp(-logit));
        return {weight * opacity, weight * opacity * (1.f - opacity)};
    }
};

struct ScalePenalty {
    float weight;

    template <class T>
    SPLAT_FN Vec2<T> operator()(const T& logarithm) const {
        const T term = weight * exp(logarithm);
        return {term, term};
    }
};

// Two standard normal numbers that depend on the key alone: SplitMix64's mixing, then Box and Muller's transform.
SPLAT_FN Vec2<float> normal_pair(unsigned long long key) {
    key *= 0x9e3779b97f4a7c15ull;
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9ull;
    key = (key ^ key >> 27) * 0x94d049bb133111ebull;
    key ^= key >> 31;
    const float uniform = (int(key >> 41) + 0.5f) / (1 << 23);
    const float angle = kTau * (int(key & 0xffffff) / float(1 << 24) - 0.5f);
    const float radius = sqrt(max(-2.f * log(uniform), 0.f));
    return {radius * ::cosf(angle), radius * ::sinf(angle)};
}

// mean += Σ η · noise · sigmoid(100 (dead opacity − opacity)), with η standard normal.
SPLAT_FN void perturb(const FusedAdamArgs& args, long long id) {
    const float logit = args.opacities.values[id];
    if (!(logit < args.restless_logit)) return;
    const float gate = 1.f / (1.f + exp(100.f * (1.f / (1.f + exp(-logit)) - args.dead_opacity)));
    const Vec3<float> scale = load<Vec3>(args.scales.values, id);
    Gaussian<float> g{};
    g.quat = load<Quat>(args.quats.values, id);
    g.scale = {exp(scale.x), exp(scale.y), exp(scale.z)};
    const unsigned long long key = *args.seed + 2 * id;
    const Vec2<float> two = normal_pair(key);
    const Mat3<float> covariance = ewa::covariance(Mat3<float>{{1.f, 0.f, 0.f}, {0.f, 1.f, 0.f}, {0.f, 0.f, 1.f}}, g);
    const Vec3<float> shift = covariance * Vec3<float>{two.x, two.y, normal_pair(key + 1).x} * (args.noise * gate);
    if (dot(shift, shift) < kHuge) store<Vec3>(args.means.values, id, load<Vec3>(args.means.values, id) + shift);
}

}  // namespace splatad
