// Finds the nearest packet along a ray. What a ray makes of one packet does not depend on the others, so culling
// cannot change the result.
#pragma once

#include "terrain_car.h"
#include "terrain_grass.h"
#include "terrain_star.h"

namespace splatad::terrain {

constexpr unsigned kNoPacket = ~0u;

template <class T>
struct Nearest {
    Hit<T> hit;
    WordOf<T> packet;
    T steps;
};

// A hit beyond `limit` may be left out.
template <class T>
SPLAT_FN Hit<T> march(const TerrainArgs& args, int id, Beam<T> ray, const Span<T>& span, T limit, MaskOf<T> active,
                      T& steps) {
    const Packet<float> packet = packet_of(args, id);
    ray.origin = ray.origin - everywhere<T>(packet.position);
    if (packet.kind <= float(kRoof)) {
        const Sheet sheet = sheet_of(args, id, packet);
        Hit<T> hit = march_sheet(sheet, packet, ray, span, active, steps);
        if (sheet.grassy) march_grass(args, id, packet, sheet, ray, span, limit, active, hit, steps);
        return hit;
    }
    if (packet.kind == float(kWall)) {
        const Vec3<float> spoke = packet_of(args, neighbour_of(args, id, 0)).position - packet.position;
        return meet_wall(packet, spoke, ray, span, active, steps);
    }
    if (packet.kind == float(kCar)) {
        const auto field = [&](const Vec3<T>& p) { return car_distance(packet, p); };
        return march_solid(field, 0.005f, ray, span, limit, active, steps);
    }
    if (packet.kind <= float(kTree))
        return march_foliage(args, packet, star_of<true>(args, id, packet), ray, span, limit, active, steps);
    const Star star = star_of<false>(args, id, packet);
    const auto field = [&](const Vec3<T>& p) { return star_distance(star, p); };
    return march_solid(field, 0.03f * star.radius, ray, span, limit, active, steps);
}

template <class T>
SPLAT_FN T limit_of(const TerrainArgs& args, const Span<T>& window, const Nearest<T>& nearest) {
    return args.occlusion ? min(window.leave, nearest.hit.distance) : window.leave;
}

template <class T>
SPLAT_FN void search_chunk(const TerrainArgs& args, int chunk, const Beam<T>& ray, const Span<T>& window,
                           Nearest<T>& nearest) {
    for (int id = chunk * kChunkPackets; id < (chunk + 1) * kChunkPackets && id < args.drawn; ++id) {
        const Span<T> span = inside(Span<T>{args.near, args.far}, ray, load<Sphere>(args.spheres, id));
        const T limit = limit_of(args, window, nearest);
        const MaskOf<T> active = max(span.enter, window.enter) <= min(span.leave, limit);
        if (!any(active)) continue;
        const Hit<T> hit = march(args, id, ray, span, limit, active, nearest.steps);
        const WordOf<T> own = WordOf<T>{} + unsigned(id);
        const MaskOf<T> ties = (hit.distance == nearest.hit.distance) & (own < nearest.packet);
        const MaskOf<T> counts = (hit.distance >= span.enter) & (hit.distance <= min(span.leave, window.leave));
        const MaskOf<T> nearer = counts & ((hit.distance < nearest.hit.distance) | ties);
        take(nearest.hit, nearer, hit);
        nearest.packet = select_word(nearer, own, nearest.packet);
    }
}

// Walks the tree of chunks, nearer child first, for the packets that reach into `window`. It needs no stack: bit k of
// `waiting` says that the sibling of the node k levels up is still to be visited.
template <class T>
SPLAT_FN void search(const TerrainArgs& args, const Beam<T>& ray, const Span<T>& window, Nearest<T>& nearest) {
    const Vec3<float> heading{any_lane(ray.direction.x), any_lane(ray.direction.y), any_lane(ray.direction.z)};
    for (unsigned node = 1, waiting = 0;;) {
        const Bounds<float> box = load<Bounds>(args.boxes, node);
        const Span<T> span = inside(Span<T>{window.enter, limit_of(args, window, nearest)}, ray, box);
        if (box.low.x <= box.high.x && any(span.enter <= span.leave)) {
            if (node < unsigned(args.chunks)) {
                const Bounds<float> left = load<Bounds>(args.boxes, 2 * node);
                const Bounds<float> right = load<Bounds>(args.boxes, 2 * node + 1);
                node = 2 * node + (dot(heading, (right.low + right.high) - (left.low + left.high)) < 0.f);
                waiting = 2 * waiting + 1;
                continue;
            }
            search_chunk(args, node - args.chunks, ray, window, nearest);
        }
        if (!waiting) return;
        for (; !(waiting & 1); waiting >>= 1) node >>= 1;
        node ^= 1, waiting ^= 1;
    }
}

// What lies beyond `guess` is searched only if nothing lies before it. A ray that is not finite meets nothing.
template <class T>
SPLAT_FN Nearest<T> trace(const TerrainArgs& args, const Beam<T>& ray, T guess) {
    Nearest<T> nearest{no_hit<T>(), WordOf<T>{} + kNoPacket, 0.f};
    const MaskOf<T> valid =
        (dot(ray.origin, ray.origin) < 1e14f) & (abs(dot(ray.direction, ray.direction) - 1.f) < 0.01f);
    guess = clamp(guess, args.near, args.far);
    Span<T> window{args.near, select(valid, guess, T(-kHuge))};
    for (int pass = 0; pass < 2 && any(window.enter <= window.leave); ++pass) {
        search(args, ray, window, nearest);
        window = {guess, select(valid & (nearest.hit.distance == kHuge) & (guess < args.far), T(args.far), T(-kHuge))};
    }
    return nearest;
}

}  // namespace splatad::terrain
