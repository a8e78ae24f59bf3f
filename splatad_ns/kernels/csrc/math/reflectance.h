// How much of a lamp's light goes where, and how much of it a surface sends on to the camera.
#pragma once

#include "../lighting_arguments.h"
#include "pixels.h"

namespace splatad::pixel {

// The cosine within which a surface counts as partly facing a light. Without it, the least error in a normal would
// turn a road under headlights black.
constexpr float kBumps = 0.12f;
constexpr float kFacingAway = -0.25f;  // the cosine below which no light arrives
// A dipped beam fades within this angle above its axis, to this share.
constexpr float kCutOff = 1.2f * kPi / 180.f, kStray = 0.025f;
// Metres over which its reflector holds it together, so that what stands just before it is not burnt out.
constexpr float kThrow = 8.f;
// Below its axis it has halved at this angle, so that the road is lit about evenly.
constexpr float kHotSpot = 3.5f * kPi / 180.f;
constexpr float kBulb = 2.f;  // a lamp's radius, in tolerances, as in lighting/glare.py

static_assert(sizeof(LightRow) == 26 * sizeof(int));

SPLAT_FN const LightRow& light_row(const int* table, int row) { return reinterpret_cast<const LightRow*>(table)[row]; }

template <class T = Real>
SPLAT_FN Vec3<T> vector_of(const Triple& v) {
    return {v.x, v.y, v.z};
}

template <class T>
SPLAT_FN T squared(const T& x) {
    return x * x;
}

template <class T>
SPLAT_FN Vec3<T> in_beam_axes(const LightRow& light, const Vec3<T>& v) {
    return {dot(vector_of<T>(light.right), v), dot(vector_of<T>(light.down), v), dot(vector_of<T>(light.ahead), v)};
}

// The share of a lamp's intensity that it sends along a unit vector.
template <class T>
SPLAT_FN T beam(const LightRow& lamp, const Vec3<T>& direction) {
    if (lamp.across == 0.f) return 1.f;
    const Vec3<T> local = in_beam_axes(lamp, direction);
    const T nearness = 1.f / max(local.z, 1e-4f), x = local.x * nearness, y = local.y * nearness;
    const T radius = sqrt(squared(x * (1.f / lamp.across)) + squared(y * (1.f / lamp.upright)));
    const T share = ramp(1.f - radius, 0.f, max(lamp.softness, 1e-3f));
    if (!lamp.dipped) return share;
    const T below = max(y, 0.f) * (1.f / kHotSpot);
    return share * (ramp(y, -kCutOff, 0.f) * (1.f - kStray) + kStray) / (1.f + below * below);
}

struct Arriving {
    Vec3<Real> to_light;
    Real amount;    // on a surface that faces it
    Real distance;  // from a lamp
};

// A lamp follows the inverse square law, faded to 0 at its range and held finite close by.
SPLAT_FN Arriving arriving(const LightRow& light, const Vec3<Real>& point, float tolerance) {
    if (light.range == 0.f) return {vector_of(light.ahead) * Real(-1.f), light.intensity, 0.f};
    const Vec3<Real> ray = point - vector_of(light.position);
    const Real square = max(dot(ray, ray), 1e-20f);
    const Real window = max(1.f - squared(square * (1.f / squared(light.range))), 0.f);
    if (!any(window > 0.f)) return {ray, 0.f, 0.f};
    const Real distance = sqrt(square);
    const Vec3<Real> direction = ray * (1.f / distance);
    const float nearest = light.dipped ? kThrow : kBulb * tolerance;
    const Real amount = light.intensity * window * window / (square + nearest * nearest) * beam(light, direction);
    return {direction * Real(-1.f), amount, distance};
}

// max(cosine, 0) with its corner rounded: 0 at kFacingAway, and 1 at 1.
SPLAT_FN Real softened(const Real& cosine) {
    const auto rounded = [](const auto& c) { return c + sqrt(c * c + kBumps * kBumps); };
    const float low = rounded(kFacingAway), high = rounded(1.f);
    return max(rounded(cosine) - low, 0.f) * (1.f / (high - low));
}

struct Reflected {
    Real diffuse, gloss;
};

// A surface as the camera sees it.
struct Reflector {
    Real to_eye, seen;  // n·v, and the same softened
    Real alpha, f0;
    Real a, b;          // Oren and Nayar's

    SPLAT_FN Reflector(const Real& cosine, const Real& roughness, const Real& specular)
        : to_eye(cosine), seen(softened(cosine)), alpha(roughness * roughness), f0(specular) {
        const Real variance = alpha * alpha;
        a = 1.f - 0.5f * variance / (variance + 0.33f), b = 0.45f * variance / (variance + 0.09f);
    }

    // π · BRDF · cos θ, from the cosines n·l and l·v. The diffuse part is for albedo 1.
    SPLAT_FN Reflected reflect(const Real& to_light, const Real& between) const {
        // Oren–Nayar: a rough surface throws light back the way it came, which is why headlights show a road at all.
        // cos θ · (A + B · max(0, l·v − n·l n·v) / max(n·l, n·v))
        const Real lit = softened(to_light);
        const Real back = max(between - to_light * to_eye, 0.f) / max(max(lit, seen), kBumps / 4.f);

        // GGX with α = roughness², Hammon's form of Smith's masking, and Schlick's Fresnel term.
        // π D = α² / ((n·h)² (α² − 1) + 1)²;  V = ½ / mix(2 n·l n·v, n·l + n·v, α);  F = f0 + (f90 − f0) (1 − v·h)⁵
        const Real halfway = clamp(0.5f * between + 0.5f, 1e-6f, 1.f);  // (v·h)²
        const Real aligned = min(0.25f * squared(to_light + to_eye) / halfway, 1.f);
        const Real spread = squared((1.f - aligned) + aligned * alpha * alpha);
        const Real masking = (lit + seen) * alpha + lit * seen * (2.f - 2.f * alpha) + 1e-6f;
        const Real glancing = 1.f - sqrt(halfway);
        const Real fresnel = f0 + (min(25.f * f0, 1.f) - f0) * squared(squared(glancing)) * glancing;
        return {(a + b * back) * lit, 0.5f * alpha * alpha * fresnel * lit / max(spread * masking, 1e-30f)};
    }
};

}  // namespace splatad::pixel
