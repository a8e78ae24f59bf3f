// One splat met by one ray, forward and backward, for either sensor.
#pragma once

#include "camera.h"
#include "lidar.h"

namespace splatad {

constexpr float kMaxAlpha = 0.999f;
constexpr float kMinTransmittance = 1e-4f;
constexpr float kHalfAgreement = 0.4f;  // metres
constexpr int kMaxChannels = 16;

// A ray on its way through its tile's list. Places in the list are floats, so that they fit the same vectors.
template <class T>
struct Walk {
    Ray<T> ray;
    T clear_range, measured;
    T stop;  // the ray meets only the splats before this place
    Sums<T> sums;
};

// The same ray on its way back. `walk.sums.transmittance` is that behind the next splat.
template <class T>
struct WalkBack {
    Walk<T> walk;
    Sums<T> v_sums;
    T behind;  // the loss's derivative along the outputs of all that lies behind
};

// Returns the ray's place in the outputs, or -1 for a slot that only pads the tile.
template <class Sensor>
SPLAT_FN int start_walk(const Sensor& sensor, const BlendArgs& args, int tile, int slot, Walk<float>& walk) {
    const int id = sensor.ray(tile, slot, walk.ray);
    walk.clear_range = id >= 0 && args.clear_ranges ? args.clear_ranges[id] : 0.f;
    walk.measured = id >= 0 && args.measured ? args.measured[id] : 0.f;
    walk.stop = id >= 0 && (!args.view.seen || args.view.seen[id]) ? float(args.offsets[tile + 1] - args.offsets[tile]) : 0.f;
    walk.sums = {1.f, 0.f, 0.f, 0.f, 0.f};
    return id;
}

template <class Sensor>
SPLAT_FN int start_walk_back(const Sensor& sensor, const BlendArgs& args, int tile, int slot, WalkBack<float>& back) {
    const int id = start_walk(sensor, args, tile, slot, back.walk);
    back.v_sums = {};
    if (id >= 0) {
        back.walk.stop = args.stops[id];
        back.walk.sums = load<Sums>(args.sums, id);
        back.v_sums = load<Sums>(args.v_sums, id);
    }
    back.behind = back.v_sums.transmittance * back.walk.sums.transmittance;
    return id;
}

// ½ Δᵀ conic Δ, or −1 beyond half a turn, where a ray belongs to the Gaussian's next appearance.
template <class Sensor, class T>
SPLAT_FN T power_at(const Splat<float>& s, const Ray<T>& ray) {
    const Vec2<T> delta = offset<Sensor::kLidar>(s, ray);
    const T power = exponent(s.conic, delta.x, delta.y);
    return Sensor::kLidar ? select(abs(delta.x) < kPi, power, T(-1.f)) : power;
}

// α = min(0.999, opacity exp(−power)), or 0 below 1/255 and for a negative power.
template <class T>
SPLAT_FN T alpha_of(float opacity, const T& power) {
    const T alpha = min(opacity * exp(-power), kMaxAlpha);
    return select((power >= 0.f) & (alpha >= kMinAlpha), alpha, T(0.f));
}

template <class Sensor, class T>
SPLAT_FN T alpha_at(const Splat<float>& s, const Ray<T>& ray) {
    return alpha_of(s.opacity, power_at<Sensor>(s, ray));
}

// The median is the range of the splat that takes the transmittance to a half.
template <class T>
SPLAT_FN auto is_median(const T& before, const T& after) {
    return (before > 0.5f) & (after <= 0.5f);
}

// k / (k + |range − measured|), or 0 for a ray that did not return.
template <class T>
SPLAT_FN T closeness(const T& range, const T& measured) {
    return select(measured > 0.f, kHalfAgreement / (abs(range - measured) + kHalfAgreement), T(0.f));
}

// Whether the line of sight and the agreement are wanted. Without them they would come out as 0.
SPLAT_FN bool is_scored(const BlendArgs& args) { return args.clear_ranges || args.measured; }

// Returns the weight w = α T with which the caller adds the splat's features. Little here waits for the splat before,
// so that a processor can work on several at once.
template <class Sensor, class T>
SPLAT_FN T blend(const Splat<float>& s, float place, T alpha, bool scored, Walk<T>& walk) {
    const T before = walk.sums.transmittance, through = before * (1.f - alpha);
    const auto taken = (walk.stop > place) & (through > kMinTransmittance);
    walk.stop = select(through > kMinTransmittance, walk.stop, min(walk.stop, place));
    alpha = select(taken, alpha, T(0.f));

    const T weight = alpha * before, after = select(taken, through, before);
    const T range = Sensor::range(s, walk.ray, offset<Sensor::kLidar>(s, walk.ray));
    walk.sums.transmittance = after;
    walk.sums.expected = walk.sums.expected + weight * range;
    walk.sums.median = select(is_median(before, after), range, walk.sums.median);
    if (Sensor::kLidar && scored) {
        walk.sums.line_of_sight = walk.sums.line_of_sight + select(walk.clear_range > s.depth, alpha, T(0.f));
        walk.sums.agreement = walk.sums.agreement + weight * closeness(range, walk.measured);
    }
    return weight;
}

// Adds to v_s and returns the weight. `v_weight` is the splat's features times the gradient of the blended ones.
// ∂L/∂α = T ∂L/∂w − behind / (1 − α)
template <class Sensor, class T>
SPLAT_FN T blend_vjp(const Splat<float>& s, float place, T alpha, T v_weight, WalkBack<T>& back, Splat<T>& v_s) {
    Walk<T>& walk = back.walk;
    const Vec2<T> delta = offset<Sensor::kLidar>(s, walk.ray);
    alpha = select(walk.stop > place, alpha, T(0.f));
    const T undo = 1.f / (1.f - alpha), after = walk.sums.transmittance, before = after * undo, weight = alpha * before;
    const T range = Sensor::range(s, walk.ray, delta);
    T v_range = back.v_sums.expected;
    v_weight = v_weight + v_range * range;
    if constexpr (Sensor::kLidar) {
        const T close = closeness(range, walk.measured), v_close = back.v_sums.agreement * close;
        v_weight = v_weight + v_close;
        v_range = v_range + v_close * close * select(range > walk.measured, T(-1.f), T(1.f)) * (1.f / kHalfAgreement);
    }
    T v_alpha = before * v_weight - back.behind * undo;
    if constexpr (Sensor::kLidar)
        v_alpha = v_alpha + select(walk.clear_range > s.depth, back.v_sums.line_of_sight, T(0.f));
    walk.sums.transmittance = before;
    back.behind = back.behind + weight * v_weight;

    const T v_power = select(alpha < kMaxAlpha, -alpha * v_alpha, T(0.f));
    const T v_x = v_power * delta.x, v_y = v_power * delta.y;
    v_s.opacity = v_s.opacity - v_power * (1.f / s.opacity);
    v_s.conic = {v_s.conic.xx + 0.5f * v_x * delta.x, v_s.conic.xy + v_x * delta.y,
                 v_s.conic.yy + 0.5f * v_y * delta.y};
    Vec2<T> v_delta{s.conic.xx * v_x + s.conic.xy * v_y, s.conic.xy * v_x + s.conic.yy * v_y};
    v_range = weight * v_range + select(is_median(before, after), back.v_sums.median, T(0.f));
    Sensor::range_vjp(s, walk.ray, delta, v_range, v_s, v_delta);

    v_s.centre = {v_s.centre.x - v_delta.x, v_s.centre.y - v_delta.y};
    v_s.velocity = {v_s.velocity.x - v_delta.x * walk.ray.time, v_s.velocity.y - v_delta.y * walk.ray.time};
    if constexpr (Sensor::kLidar) v_s.y_per_height = v_s.y_per_height - v_delta.y * walk.ray.height;
    if constexpr (Sensor::kAbsgrad) {
        v_s.cutoff = v_s.cutoff + abs(v_delta.x);
        v_s.range = v_s.range + abs(v_delta.y);
    }
    return weight;
}

}  // namespace splatad
