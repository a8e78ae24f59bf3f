// Kernels over an image are written once, for `Pixels`: one pixel on a GPU, and a vector of neighbours in a row on a
// CPU. `Real` holds a number for each of them, `Condition` a truth value and `Index` a place in a table.
// SPLAT_PIXEL_KERNEL(name, Args) makes a kernel of the function `name(args, pixels)`.
#pragma once

#ifdef SPLATAD_CPU
#include "../cpu/pixels.h"
#else
#include "../cuda/pixels.cuh"
#endif

#include "../pixel_arguments.h"
#include "noise.h"

namespace splatad {

SPLAT_FN Vec3<Real> get_vector(const Pixels& pixels, const float* planes) {
    return {pixels.get(planes, 0), pixels.get(planes, 1), pixels.get(planes, 2)};
}

SPLAT_FN void set_vector(const Pixels& pixels, float* planes, const Vec3<Real>& vector) {
    pixels.set(planes, vector.x, 0), pixels.set(planes, vector.y, 1), pixels.set(planes, vector.z, 2);
}

// Three channels of an image whose channels come last.
SPLAT_FN Vec3<Real> get_triple(const Pixels& pixels, const float* image, int stride = 3) {
    Vec3<Real> triple;
    pixels.get_channels<3>(fields(triple), image, stride);
    return triple;
}

SPLAT_FN void set_triple(const Pixels& pixels, float* image, const Vec3<Real>& triple) {
    pixels.set_channels<3>(image, fields(triple));
}

// The same vector or matrix for all pixels.
SPLAT_FN Vec3<Real> uniform(const Vec3<float>& v) { return {v.x, v.y, v.z}; }
SPLAT_FN Mat3<Real> uniform(const Mat3<float>& m) { return {uniform(m.x), uniform(m.y), uniform(m.z)}; }

// Component by component.
SPLAT_FN Vec3<Real> times(const Vec3<Real>& a, const Vec3<Real>& b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }

template <class Function>
SPLAT_FN Vec3<Real> each(const Vec3<Real>& v, Function function) {
    return {function(v.x), function(v.y), function(v.z)};
}

// Zero stays zero.
SPLAT_FN Vec3<Real> normalised(const Vec3<Real>& v) { return v * (1.f / sqrt(max(dot(v, v), 1e-30f))); }

// In the sensor's frame, at a depth of 1.
SPLAT_FN Vec3<Real> ray_of(const PixelRays& rays, const Pixels& pixels) {
    if (rays.table) return get_triple(pixels, rays.table);
    return {rays.left + rays.across * pixels.columns(), rays.top + rays.down * float(pixels.row), 1.f};
}

}  // namespace splatad
