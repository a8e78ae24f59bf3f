// From a Gaussian to a splat, for either sensor.
#pragma once

#include "lens_camera.h"
#include "lidar.h"

namespace splatad {

SPLAT_FN Gaussian<float> load_gaussian(const Gaussians& gaussians, int id) {
    return {load<Vec3>(gaussians.means, id), load<Quat>(gaussians.quats, id), load<Vec3>(gaussians.scales, id),
            gaussians.opacities[id], gaussians.velocities ? load<Vec3>(gaussians.velocities, id) : Vec3<float>{}};
}

SPLAT_FN int body_id(const Gaussians& gaussians, int id) { return gaussians.body_ids ? gaussians.body_ids[id] : 0; }

// A body that does not exist is not present.
SPLAT_FN Body<float> load_body(const Gaussians& gaussians, int body) {
    if (body < 0 || body >= gaussians.body_count) return {};
    Body<float> loaded = load<Body, kBodyFloats>(gaussians.bodies, body);
    loaded.present = !gaussians.present || gaussians.present[body];
    return loaded;
}

// 0 x is 0 for a finite x and NaN for any other. x − x would not do: a compiler may fuse it with the product that
// made x, which leaves that product's rounding error.
template <class T>
SPLAT_FN auto all_finite(const T* values, int count) {
    T sum = 0.f;
    for (int i = 0; i < count; ++i) sum = sum + 0.f * values[i];
    return sum == 0.f;
}

template <class T>
SPLAT_FN Gaussian<T> activate(Gaussian<T> g, bool raw) {
    if (raw) {
        g.scale = {exp(g.scale.x), exp(g.scale.y), exp(g.scale.z)};
        g.opacity = 1.f / (1.f + exp(-g.opacity));
    }
    return g;
}

// q = R μ + t; u = v + ω × q + R (own velocity); Σ turns with the body.
template <class T>
SPLAT_FN Posed<T> pose(const Gaussian<T>& g, const Body<T>& body) {
    const Vec3<T> position = ewa::transform(body.rotation, body.translation, g.mean);
    return {position, body.linear + cross(body.angular, position) + body.rotation * g.velocity,
            ewa::covariance(body.rotation, g)};
}

template <class T>
SPLAT_FN void pose_vjp(const Gaussian<T>& g, const Body<T>& body, const Posed<T>& p, const Posed<T>& v_p,
                       Gaussian<T>& v_g, Body<T>& v_body) {
    v_g.velocity = v_p.velocity * body.rotation;
    v_body.rotation = outer(v_p.velocity, g.velocity);
    v_body.linear = v_p.velocity;
    v_body.angular = cross(p.position, v_p.velocity);
    v_body.present = 0.f;
    ewa::transform_vjp(body, g.mean, v_p.position + cross(v_p.velocity, body.angular), v_body, v_g.mean);
    ewa::covariance_vjp(body.rotation, g, v_p.covariance, v_body.rotation, v_g);
}

template <class Sensor, class T>
SPLAT_FN Splat<T> project(const Sensor& sensor, const Posed<T>& p, const T& opacity, const T& turn) {
    Splat<T> s{};
    const Footprint<T> footprint = sensor.project(p, turn, s);
    s.opacity = sensor.view.antialiased ? opacity * footprint.compensation : opacity;
    const auto drawn = (s.opacity >= kMinAlpha) & (s.conic.xx > 0.f) & (determinant(s.conic) > 0.f) &
                       all_finite(fields(s), Sensor::kFloats);
    // The margin keeps rounding in the tile tests from losing a ray at the very edge.
    s.cutoff = select(drawn, log(s.opacity / kMinAlpha) + 1e-2f, T(-1.f));
    return s;
}

template <class Sensor, class T>
SPLAT_FN Splat<T> project(const Sensor& sensor, const Gaussian<T>& stored, const Body<T>& body, bool raw,
                          const T& turn) {
    const Gaussian<T> g = activate(stored, raw);
    return project(sensor, pose(g, body), g.opacity, turn);
}

template <class Sensor, class T>
SPLAT_FN void project_vjp(const Sensor& sensor, const Gaussian<T>& stored, const Body<T>& body, bool raw, const T& turn,
                          const Splat<T>& v_s, Gaussian<T>& v_g, Body<T>& v_body) {
    const Gaussian<T> g = activate(stored, raw);
    const Posed<T> p = pose(g, body);
    Splat<T> s{};
    const Footprint<T> footprint = sensor.project(p, turn, s);
    const bool antialiased = sensor.view.antialiased;
    const T v_compensation = antialiased ? v_s.opacity * g.opacity : T(0.f);
    pose_vjp(g, body, p, sensor.project_vjp(p, turn, s, footprint, v_s, v_compensation), v_g, v_body);
    v_g.opacity = antialiased ? v_s.opacity * footprint.compensation : v_s.opacity;
    if (raw) {
        v_g.scale = {v_g.scale.x * g.scale.x, v_g.scale.y * g.scale.y, v_g.scale.z * g.scale.z};
        v_g.opacity = v_g.opacity * g.opacity * (1.f - g.opacity);
    }
}

// Adds a Gaussian's gradient to the outputs with add(address, value).
template <class Add>
SPLAT_FN void add_gradient(const ProjectArgs& args, long long id, const Gaussian<float>& v, Add add) {
    SPLAT_UNROLL
    for (int i = 0; i < 3; ++i) {
        add(args.v_means + 3 * id + i, fields(v.mean)[i]);
        add(args.v_scales + 3 * id + i, fields(v.scale)[i]);
        if (args.v_velocities) add(args.v_velocities + 3 * id + i, fields(v.velocity)[i]);
    }
    SPLAT_UNROLL
    for (int i = 0; i < 4; ++i) add(args.v_quats + 4 * id + i, fields(v.quat)[i]);
    add(args.v_opacities + id, v.opacity);
}

}  // namespace splatad
