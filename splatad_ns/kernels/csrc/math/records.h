// What passes between the stages. A gradient has the type of its value, and a name that starts with v_.
#pragma once

#include "linear.h"

namespace splatad {

constexpr int kMaxTileRays = 256;
constexpr int kChunk = 256;  // neighbouring Gaussians that are culled or optimised together
constexpr float kMinAlpha = 1.f / 255.f;

template <class T>
struct Gaussian {
    Vec3<T> mean;
    Quat<T> quat;
    Vec3<T> scale;
    T opacity;
    Vec3<T> velocity;
};

// The static world or an actor, as the sensor sees it: its point p is at q = rotation p + translation,
// and moves at linear + angular × q.
template <class T>
struct Body {
    Mat3<T> rotation;
    Vec3<T> translation, linear, angular;
    T present;  // 0 hides its Gaussians
};

constexpr int kBodyFloats = 18;  // the fields that are stored together, and have a gradient

// A Gaussian in the sensor's frame at time 0.
template <class T>
struct Posed {
    Vec3<T> position, velocity;
    Mat3<T> covariance;
};

// Bounds on a chunk, in its body's frame: on the centres, on the scales, and on the standard deviations at which alpha
// falls to 1/255.
template <class T>
struct Chunk {
    Vec3<T> centre;
    T radius, sigma, reach;
    T body;  // negative if there are several
};

// The same in the sensor's frame, with a bound on the speeds.
template <class T>
struct Ball {
    Vec3<T> centre;
    T radius, speed, sigma, reach;
};

struct Pinhole {
    float fx, fy, cx, cy;
    int width, height;
};

// A projected covariance Σ with blur s.
template <class T>
struct Footprint {
    Sym2<T> conic;   // (Σ + sI)⁻¹
    T compensation;  // √(det Σ / det(Σ + sI))
};

// A projected Gaussian. For a camera x and y are pixels; for a lidar, azimuth and elevation in radians.
template <class T>
struct Splat {
    Vec2<T> centre;  // at time 0
    Sym2<T> conic;
    T opacity;
    Vec2<T> velocity;
    T depth;   // of the centre; the sort key
    T cutoff;  // the ½ Δᵀ conic Δ at which alpha is 1/255; negative for a splat that is never drawn
    T range;   // at time 0. A camera keeps gsplat's radius in pixels here.
    // The rest is the lidar's.
    T range_rate;
    Vec2<T> range_slope;  // across the splat
    T y_per_height;       // parallax, as the ray's origin rises
    T range_per_height;
};

template <class T>
struct Ray {
    T x, y, time, height;
};

// Bounds on a group of rays.
template <class T>
struct Box {
    Ray<T> middle, half;
};

// The first and last tiles, both ways.
struct TileRange {
    int left, right, top, bottom;
};

// What a ray gathers besides features.
template <class T>
struct Sums {
    T transmittance, expected, median, line_of_sight, agreement;
};

}  // namespace splatad
