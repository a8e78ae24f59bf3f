// Stars of capsules from a point to its neighbours: solid for wood, and filled with leaves for foliage. Rays are given
// relative to the packet's position.
#pragma once

#include "terrain_packet.h"

namespace splatad::terrain {

// packets.py bounds the stars by these.
constexpr float kBlend = 0.35f;        // of the radius: how far capsules reach for each other
constexpr float kFoliageSpoke = 0.5f;  // the neighbour's star covers the rest of the way
constexpr float kSway = 0.12f;         // metres, in a strong wind
constexpr float kLeafCell = 0.13f;     // metres, at the finest level

constexpr int kLeafLevels = 3;
constexpr float kLeafWidths = 3.f;  // a leaf's cell spans at least so many rays, until the levels run out
constexpr int kMostStarSteps = 48;

struct Star {
    Vec3<float> spokes[kNeighbours];
    float inverse[kNeighbours];  // of the spokes' squared lengths; 0 for one that is missing
    float tapers[kNeighbours];   // the change in radius along each
    float radius;
};

// Foliage has no taper, which leaves a GPU the registers for its leaves.
template <bool kLeafy>
SPLAT_FN Star star_of(const TerrainArgs& args, int id, const Packet<float>& packet) {
    Star star;
    star.radius = packet.radius;
    SPLAT_UNROLL
    for (int i = 0; i < kNeighbours; ++i) {
        const Packet<float> other = packet_of(args, neighbour_of(args, id, i));
        star.spokes[i] = (other.position - packet.position) * (kLeafy ? kFoliageSpoke : 1.f);
        const float squared = dot(star.spokes[i], star.spokes[i]);
        star.inverse[i] = squared > 1e-12f ? 1.f / squared : 0.f;
        star.tapers[i] = kLeafy ? 0.f : other.radius - packet.radius;
    }
    return star;
}

// min(a, b) − max(k − |a − b|, 0)² / 4k. However often it is applied, it stays within k of the plain minimum.
template <class T>
SPLAT_FN T smooth_min(T a, T b, float k) {
    const T overlap = max(k - abs(a - b), 0.f);
    return min(a, b) - overlap * overlap * (0.25f / k);
}

template <class T>
SPLAT_FN T star_distance(const Star& star, const Vec3<T>& p) {
    T distance = length(p) - star.radius;
    SPLAT_UNROLL
    for (int i = 0; i < kNeighbours; ++i) {
        if (star.inverse[i] == 0.f) continue;
        const Vec3<T> spoke = everywhere<T>(star.spokes[i]);
        const T along = clamp(dot(p, spoke) * star.inverse[i], 0.f, 1.f);
        const T capsule = length(p - spoke * along) - (star.radius + star.tapers[i] * along);
        distance = smooth_min(distance, capsule, kBlend * star.radius);
    }
    return distance;
}

// Sphere tracing, and the gradient from four samples on a tetrahedron.
template <class T, class Field>
SPLAT_FN Hit<T> march_solid(Field field, float close, const Beam<T>& ray, const Span<T>& span, T limit,
                            MaskOf<T> active, T& steps) {
    Hit<T> hit = no_hit<T>();
    T t = span.enter;
    for (int step = 0; step < kMostStarSteps && any(active); ++step) {
        const T distance = field(point_at(ray, t));
        steps = steps + select(active, T(1.f), T(0.f));
        hit.distance = select(active & (distance < close), t, hit.distance);
        t = t + distance;
        active = active & (distance >= close) & (t <= min(span.leave, limit));
    }
    if (!any(hit.distance < kHuge)) return hit;
    const Vec3<T> p = point_at(ray, min(hit.distance, span.leave));
    hit.normal = {0.f, 0.f, 0.f};
    for (int corner = 0; corner < 4; ++corner) {
        const float x = corner & 1 ? 1.f : -1.f, y = corner & 2 ? 1.f : -1.f;
        const Vec3<T> towards{x, y, x * y};
        hit.normal = hit.normal + towards * field(p + towards * T(close));
    }
    return hit;
}

template <class T>
SPLAT_FN Vec3<T> mirrored(const Vec3<T>& a, const Vec3<float>& normal) {
    return a - everywhere<T>(normal) * (2.f * dot(a, everywhere<T>(normal)));
}

// The packet has a lattice of its own, shifted and mirrored at random, and each cell whose middle lies in the star
// holds a leaf of this `size`, from 0 to 1. The distance field carries a ray across the cells that lie outside.
template <class T>
SPLAT_FN void march_leaves(const TerrainArgs& args, const Star& star, unsigned seed, float side, T size,
                           const Beam<T>& upright, const Span<T>& span, T limit, MaskOf<T> active, Hit<T>& hit,
                           T& steps) {
    const Vec3<float> mirror = normalised(Vec3<float>{draw(seed, 3), draw(seed >> 4, 0), draw(seed >> 4, 1)});
    const Beam<T> ray = beam_of(mirrored(upright.origin, mirror), mirrored(upright.direction, mirror));
    const Vec3<T> up = everywhere<T>(mirrored(Vec3<float>{0.f, 0.f, 0.6f}, mirror));  // leaves turn to the light
    const Vec3<float> shift{0.5f * draw(seed, 0), 0.5f * draw(seed, 1), 0.5f * draw(seed, 2)};
    const Vec3<T> onwards{select(ray.inverse.x > 0.f, T(0.5f * side), T(-0.5f * side)),
                          select(ray.inverse.y > 0.f, T(0.5f * side), T(-0.5f * side)),
                          select(ray.inverse.z > 0.f, T(0.5f * side), T(-0.5f * side))};
    const float flutter = 0.5f * wind_strength(args) * kLeafCell / side;
    const T per_half_length = 1.f / (0.62f * side * size + 1e-9f), jitter = 0.15f * side;
    T t = span.enter;
    for (int step = 0; step < kMostStarSteps; ++step) {
        active = active & (t <= min(span.leave, min(limit, hit.distance)));
        if (!any(active)) break;
        steps = steps + select(active, T(1.f), T(0.f));
        const Vec3<T> p = point_at(ray, t + 0.01f * side) * T(1.f / side) - everywhere<T>(shift);
        const Vec3<T> cell{round(p.x), round(p.y), round(p.z)}, middle = (cell + everywhere<T>(shift)) * T(side);
        const Vec3<T> ahead = middle - ray.origin, corner = ahead + onwards;
        const T exit = min(min(corner.x * ray.inverse.x, corner.y * ray.inverse.y), corner.z * ray.inverse.z);
        const WordOf<T> word = hash(cell.x + 256.f * cell.z, cell.y, seed);
        // Large leaves keep further in, so that a crown has one size at all levels.
        const T distance = star_distance(star, mirrored(middle, mirror)) + 0.2f * side;
        const MaskOf<T> leafy = active & (distance < -0.25f * star.radius * (1.f + draw(word, 3)));
        if (any(leafy)) {
            const WordOf<T> more = scramble(word);
            const T flap = flutter * wave(1.3f * args.time + draw(more, 3));
            const Vec3<T> tilt{draw(word, 0) + flap, draw(word, 1), draw(word, 2)}, normal = normalised(tilt + up);
            const Vec3<T> rib = normalised(cross(normal, Vec3<T>{draw(more, 0), draw(more, 1), 0.1f}));
            const Vec3<T> stalk = ahead + Vec3<T>{draw(more >> 4, 0), draw(more >> 4, 1), draw(more >> 4, 2)} * jitter;
            const T crossing = dot(stalk, normal) * reciprocal(dot(ray.direction, normal));
            const Vec3<T> on_leaf = (ray.direction * crossing - stalk) * per_half_length;
            const T along = dot(on_leaf, rib), across = dot(on_leaf, cross(normal, rib));
            const MaskOf<T> met = (abs(across) < 0.62f * (1.f - along * along)) & (crossing >= t) &
                                  (crossing <= min(exit, span.leave)) & (crossing < hit.distance);
            take(hit, leafy & met, {crossing, mirrored(normal, mirror), float(kFace), draw(more, 2)});
        }
        t = max(max(exit, t + 0.01f * side), t + distance - 1.75f * side);
    }
}

// The star sways as a whole, by second.x of the full amount. Between two levels of detail, the larger leaves grow
// while the smaller shrink.
template <class T>
SPLAT_FN Hit<T> march_foliage(const TerrainArgs& args, const Packet<float>& packet, const Star& star, Beam<T> ray,
                              const Span<T>& span, T limit, MaskOf<T> active, T& steps) {
    const float finest = max(kLeafCell, 0.2f * packet.radius);
    const T wanted = log(width_at(args, length(ray.origin)) * (kLeafWidths / finest)) * 1.442695f + 0.5f;
    const T detail = clamp(wanted, 0.f, kLeafLevels - 1.f);
    const float sway = kSway * packet.second.x * gust_at(args, packet.position);
    ray.origin = ray.origin - everywhere<T>(wind_of(args) * sway);
    Hit<T> hit = no_hit<T>();
    for (int level = 0; level < kLeafLevels; ++level) {
        const T size = sqrt(ramp(abs(detail - float(level)), 0.8f, 0.2f));
        const MaskOf<T> shown = active & (size > 0.f);
        if (!any(shown)) continue;
        const unsigned seed = scramble(to_word(packet.seed) * kLeafLevels + level + 1);
        march_leaves(args, star, seed, finest * (1 << level), size, ray, span, limit, shown, hit, steps);
    }
    return hit;
}

}  // namespace splatad::terrain
