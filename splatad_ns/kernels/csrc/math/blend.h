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
    const bool sees = id >= 0 && (!args.view.seen || args.view.seen[id]);
    walk.stop = sees ? float(args.offsets[tile + 1] - args.offsets[tile]) : 0.f;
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

// The power of 2 by which alpha has fallen. It is positive just where `power_at` is negative.
template <class Sensor, class T>
SPLAT_FN T log2_falloff(const Splat<float>& s, const Falloff<float>& falloff, const Ray<T>& ray) {
    const Vec2<T> delta = offset<Sensor::kLidar, Sensor::kMoves>(s, ray);
    const T power = delta.x * (falloff.xx * delta.x + falloff.xy * delta.y) + falloff.yy * delta.y * delta.y;
    return Sensor::kLidar ? select(abs(delta.x) < kPi, power, T(1.f)) : power;
}

// α = min(0.999, opacity · 2^power), or 0 below 1/255 and for a positive power.
template <class T>
SPLAT_FN T alpha_of(float opacity, const T& power) {
    const T alpha = opacity * exp2_of_negative(power);
    return select((power <= 0.f) & (alpha >= kMinAlpha), min(alpha, kMaxAlpha), T(0.f));
}

template <class Sensor, class T>
SPLAT_FN T alpha_at(const Splat<float>& s, const Ray<T>& ray) {
    return alpha_of(s.opacity, log2_falloff<Sensor>(s, falloff_of(s.conic), ray));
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

// What one splat on one ray passes back: its weight, and the gradients of its power and its range.
template <class T>
struct Passed {
    Vec2<T> delta;
    T weight, v_power, v_range;
};

// Takes a ray back past a splat. `v_weight` is the splat's features times the gradient of the blended ones.
// ∂L/∂α = T ∂L/∂w − behind / (1 − α)
template <class Sensor, class T>
SPLAT_FN Passed<T> step_back(const Splat<float>& s, float place, T alpha, T v_weight, WalkBack<T>& back) {
    Walk<T>& walk = back.walk;
    const Vec2<T> delta = offset<Sensor::kLidar, Sensor::kMoves>(s, walk.ray);
    alpha = select(walk.stop > place, alpha, T(0.f));
    const T undo = 1.f / (1.f - alpha), after = walk.sums.transmittance, before = after * undo, weight = alpha * before;
    const T range = Sensor::range(s, walk.ray, delta);
    T v_range = back.v_sums.expected;
    if constexpr (Sensor::kRangeGradient) v_weight = v_weight + v_range * range;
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
    v_range = weight * v_range + select(is_median(before, after), back.v_sums.median, T(0.f));
    return {delta, weight, select(alpha < kMaxAlpha, -alpha * v_alpha, T(0.f)), v_range};
}

// A splat's gradient is linear in these sums over its rays, so a CPU forms it only once for all of a tile's.
template <class T>
struct Moments {
    T power;                            // Σ v_power
    Vec2<T> first, by_time, by_height;  // Σ v_power Δ, and that times the ray's time and its height
    Sym2<T> second;                     // Σ v_power Δ Δᵀ
};

// Adds to the moments, and to the fields of v_s that they do not give.
template <class Sensor, class T>
SPLAT_FN void add_moments(const Splat<float>& s, const Ray<T>& ray, const Passed<T>& passed, Moments<T>& m,
                          Splat<T>& v_s) {
    const Vec2<T> delta = passed.delta, v{passed.v_power * delta.x, passed.v_power * delta.y};
    m.power = m.power + passed.v_power;
    m.first = {m.first.x + v.x, m.first.y + v.y};
    m.second = {m.second.xx + v.x * delta.x, m.second.xy + v.x * delta.y, m.second.yy + v.y * delta.y};
    if constexpr (Sensor::kMoves) m.by_time = {m.by_time.x + v.x * ray.time, m.by_time.y + v.y * ray.time};
    if constexpr (Sensor::kLidar) m.by_height = {m.by_height.x + v.x * ray.height, m.by_height.y + v.y * ray.height};
    if constexpr (Sensor::kRangeGradient) Sensor::range_vjp(ray, delta, passed.v_range, v_s);
    if constexpr (Sensor::kAbsgrad) {
        v_s.cutoff = v_s.cutoff + abs(s.conic.xx * v.x + s.conic.xy * v.y);
        v_s.range = v_s.range + abs(s.conic.xy * v.x + s.conic.yy * v.y);
    }
}

// Fills in the rest of v_s. The gradient of Δ is v_power conic Δ, plus v_range times a lidar's slope.
template <class Sensor, class T>
SPLAT_FN void from_moments(const Splat<float>& s, const Moments<T>& m, Splat<T>& v_s) {
    const auto against_delta = [&](const Vec2<T>& sum, const T& v_range) {
        Vec2<T> v{-s.conic.xx * sum.x - s.conic.xy * sum.y, -s.conic.xy * sum.x - s.conic.yy * sum.y};
        if constexpr (Sensor::kLidar) v = {v.x - s.range_slope.x * v_range, v.y - s.range_slope.y * v_range};
        return v;
    };
    v_s.opacity = m.power * (-1.f / s.opacity);
    v_s.conic = {0.5f * m.second.xx, m.second.xy, 0.5f * m.second.yy};
    v_s.centre = against_delta(m.first, v_s.range);
    if constexpr (Sensor::kMoves) v_s.velocity = against_delta(m.by_time, v_s.range_rate);
    if constexpr (Sensor::kLidar) v_s.y_per_height = against_delta(m.by_height, v_s.range_per_height).y;
}

// All of that for one ray. Fills in v_s, which starts at zero, and returns the weight.
template <class Sensor>
SPLAT_FN float blend_vjp(const Splat<float>& s, float place, float alpha, float v_weight, WalkBack<float>& back,
                         Splat<float>& v_s) {
    const Passed<float> passed = step_back<Sensor>(s, place, alpha, v_weight, back);
    Moments<float> moments{};
    add_moments<Sensor>(s, back.walk.ray, passed, moments, v_s);
    from_moments<Sensor>(s, moments, v_s);
    return passed.weight;
}

}  // namespace splatad
