// Terrain is a union of packets. Each is a point with up to eight neighbours, and a template that gives it a shape.
// A formula here takes one packet, on whose values it may branch, and one ray or a vector of them.
#pragma once

#include "../arguments.h"
#include "noise.h"

namespace splatad::terrain {

constexpr int kNeighbours = 8;
constexpr int kChunkPackets = 8;
constexpr float kOverlap = 1e-3f;  // metres by which packets overlap, so that no ray slips between them

// As in packets.py. Up to kRoof they are sheets, and from kBush to kPole, stars.
enum Template { kGround, kGrass, kRoad, kWater, kDeck, kRoof, kWall, kBush, kTree, kWood, kPole, kCar };

template <class T>
struct Packet {
    Vec3<T> position;
    T kind;
    Vec3<T> albedo;  // linear
    T openness;      // the share of the sky's light that arrives
    T radius;        // of a star's capsules, or half the side of a sheet's cell
    T seed;          // a whole number
    Vec3<T> first;   // The last two depend on the template.
    Vec3<T> second;
};

template <class T>
struct Sphere {
    Vec3<T> centre;
    T radius;
};

template <class T>
struct Bounds {
    Vec3<T> low, high;
};

template <class T>
struct Beam {
    Vec3<T> origin, direction, inverse;  // the last holds the direction's reciprocals
};

// A stretch of a ray. It is empty unless enter ≤ leave.
template <class T>
struct Span {
    T enter, leave;
};

enum Part { kFace, kRim, kBlade };

// Where a ray meets one packet.
template <class T>
struct Hit {
    T distance;  // kHuge for a miss
    Vec3<T> normal;
    T part;
    T tone;  // from −1 to 1, of a leaf or a blade
};

// The same vector in every lane.
template <class T>
SPLAT_FN Vec3<T> everywhere(const Vec3<float>& a) {
    return {a.x, a.y, a.z};
}

template <class T>
SPLAT_FN Vec3<T> normalised(const Vec3<T>& a) {
    return a * (1.f / sqrt(dot(a, a) + 1e-20f));
}

template <class T>
SPLAT_FN Vec3<T> choose(MaskOf<T> condition, const Vec3<T>& yes, const Vec3<T>& no) {
    return {select(condition, yes.x, no.x), select(condition, yes.y, no.y), select(condition, yes.z, no.z)};
}

template <class T>
SPLAT_FN T reciprocal(T x) {
    return 1.f / select(abs(x) < 1e-12f, T(1e-12f), x);
}

template <class T>
SPLAT_FN Beam<T> beam_of(const Vec3<T>& origin, const Vec3<T>& direction) {
    return {origin, direction, {reciprocal(direction.x), reciprocal(direction.y), reciprocal(direction.z)}};
}

template <class T>
SPLAT_FN Vec3<T> point_at(const Beam<T>& ray, T distance) {
    return ray.origin + ray.direction * distance;
}

template <class T>
SPLAT_FN T width_at(const TerrainArgs& args, T distance) {
    return args.girth + args.spread * distance + 1e-4f;
}

template <class T>
SPLAT_FN Hit<T> no_hit() {
    return {kHuge, {0.f, 0.f, 1.f}, 0.f, 0.f};
}

template <class T>
SPLAT_FN void take(Hit<T>& hit, MaskOf<T> condition, const Hit<T>& other) {
    SPLAT_UNROLL
    for (int i = 0; i < kFields<Hit>; ++i) fields(hit)[i] = select(condition, fields(other)[i], fields(hit)[i]);
}

// Narrows a span to where one coordinate lies between `low` and `high`.
template <class T>
SPLAT_FN Span<T> between(const Span<T>& span, T origin, T inverse, float low, float high) {
    const T a = (low - origin) * inverse, b = (high - origin) * inverse;
    return {max(span.enter, min(a, b)), min(span.leave, max(a, b))};
}

template <class T>
SPLAT_FN Span<T> inside(Span<T> span, const Beam<T>& ray, const Bounds<float>& box) {
    span = between(span, ray.origin.x, ray.inverse.x, box.low.x, box.high.x);
    span = between(span, ray.origin.y, ray.inverse.y, box.low.y, box.high.y);
    return between(span, ray.origin.z, ray.inverse.z, box.low.z, box.high.z);
}

template <class T>
SPLAT_FN Span<T> inside(const Span<T>& span, const Beam<T>& ray, const Sphere<float>& sphere) {
    const Vec3<T> ahead = everywhere<T>(sphere.centre) - ray.origin;
    const T middle = dot(ahead, ray.direction);
    const Vec3<T> aside = ahead - ray.direction * middle;
    const T squared = sphere.radius * sphere.radius - dot(aside, aside), half = sqrt(max(squared, 0.f));
    return {max(span.enter, middle - half), select(squared > 0.f, min(span.leave, middle + half), T(-kHuge))};
}

// The packet itself stands in for a neighbour that it lacks.
SPLAT_FN int neighbour_of(const TerrainArgs& args, int id, int slot) {
    const int other = args.neighbours[(long long)id * kNeighbours + slot];
    return unsigned(other) < unsigned(args.count) ? other : id;
}

SPLAT_FN Packet<float> packet_of(const TerrainArgs& args, int id) { return load<Packet>(args.packets, id); }

// From −1 to 1: gusts that travel across the land.
SPLAT_FN float gust_at(const TerrainArgs& args, const Vec3<float>& place) {
    const float travelled = 0.021f * place.x + 0.013f * place.y;
    return 0.65f * wave(0.23f * args.time - travelled) + 0.35f * wave(0.61f * args.time - 4.3f * travelled);
}

// From 0 in a calm to 1 in a strong wind.
SPLAT_FN float wind_strength(const TerrainArgs& args) {
    return min(0.1f * sqrt(args.wind_x * args.wind_x + args.wind_y * args.wind_y), 1.f);
}

// Its direction, times its strength.
SPLAT_FN Vec3<float> wind_of(const TerrainArgs& args) {
    return normalised(Vec3<float>{args.wind_x, args.wind_y, 0.f}) * wind_strength(args);
}

}  // namespace splatad::terrain
