// Which Gaussians a sensor can show: chunk by chunk, then one by one.
#pragma once

#include "project.h"

namespace splatad {

// At least the factor by which a matrix can lengthen a vector, and just that for a scaled rotation: Gershgorin's
// bound on M Mᵀ. gsplat takes any view matrix.
template <class T>
SPLAT_FN T stretch(const Mat3<T>& m) {
    const T xy = abs(dot(m.x, m.y)), xz = abs(dot(m.x, m.z)), yz = abs(dot(m.y, m.z));
    return sqrt(max(max(dot(m.x, m.x) + xy + xz, dot(m.y, m.y) + xy + yz), dot(m.z, m.z) + xz + yz));
}

// True only if none of a chunk's Gaussians can show. The radius grows by more than rounding can move a centre.
template <class Sensor>
SPLAT_FN bool misses_chunk(const Sensor& sensor, const CullArgs& args, long long index) {
    if (!args.chunks) return false;
    const Chunk<float> chunk = load<Chunk>(args.chunks, index);
    if (chunk.body < 0.f) return false;
    const Body<float> body = load_body(args.gaussians, int(chunk.body));
    const float factor = stretch(body.rotation);
    const Vec3<float> centre = body.rotation * chunk.centre + body.translation;
    const float radius = 1.001f * factor * chunk.radius + 1e-5f * (factor * length(chunk.centre) + length(centre));
    const float speed = length(body.linear + cross(body.angular, centre)) + length(body.angular) * radius;
    return !(body.present > 0.f) ||
           sensor.misses(Ball<float>{centre, radius, speed, factor * chunk.sigma, chunk.reach});
}

// Whether a Gaussian is drawn on each turn. Each test is dearer than the one before, and runs only if that one
// leaves something. The first two take the ball around the ellipsoid. A lidar goes without the last, which would
// cost it more than the few splats that are never drawn.
template <class Sensor, class T, class Condition>
SPLAT_FN void find_turns(const Sensor& sensor, const Gaussian<T>& stored, const Body<T>& body, bool raw,
                         Condition (&seen)[Sensor::kTurns]) {
    const Gaussian<T> g = activate(stored, raw);
    const Posed<T> p = pose(g, body);
    const T sigma = stretch(body.rotation) * max(max(abs(g.scale.x), abs(g.scale.y)), abs(g.scale.z));
    const T reach = sqrt(2.f * log(max(g.opacity / kMinAlpha, 1.f)));
    const Condition usable =
        (body.present > 0.f) & (g.opacity >= kMinAlpha) & all_finite(fields(stored), kFields<Gaussian>);
    SPLAT_UNROLL
    for (int i = 0; i < Sensor::kTurns; ++i) {
        const T turn = float(i);
        seen[i] = usable;
        if constexpr (Sensor::kLidar)
            seen[i] = usable & !sensor.misses_turn(Ball<T>{p.position, 0.f, length(p.velocity), sigma, reach}, turn);
        if (any(seen[i])) seen[i] = seen[i] & sensor.may_see(p, sigma, reach, turn);
        if (!Sensor::kLidar && any(seen[i])) seen[i] = seen[i] & (project(sensor, p, g.opacity, turn).cutoff >= 0.f);
    }
}

}  // namespace splatad
