// A parked car: a body, a cabin and wheels. In its packet, first is half its size and second its heading.
#pragma once

#include "terrain_packet.h"

namespace splatad::terrain {

constexpr float kWheel = 0.32f, kOverhang = 0.8f, kWaist = 0.6f;  // metres, metres, and a share of the height

// Along the car, out from its middle, and up from the ground.
template <class T>
SPLAT_FN Vec3<T> in_car(const Packet<float>& car, const Vec3<T>& p) {
    return {p.x * car.second.x + p.y * car.second.y, abs(p.y * car.second.x - p.x * car.second.y), p.z + car.first.z};
}

// From the distances beyond three pairs of faces.
template <class T>
SPLAT_FN T rounded_box(T x, T y, T z, float radius) {
    const Vec3<T> beyond{max(x + radius, 0.f), max(y + radius, 0.f), max(z + radius, 0.f)};
    return length(beyond) + min(max(max(x, y), z) + radius, 0.f) - radius;
}

template <class T>
SPLAT_FN T from_axle(const Packet<float>& car, const Vec3<T>& q) {
    const T x = abs(q.x) - (car.first.x - kOverhang), z = q.z - kWheel;
    return sqrt(x * x + z * z);
}

// Beyond the windscreen or the rear window, which lean inwards.
template <class T>
SPLAT_FN T past_screens(const Packet<float>& car, const Vec3<T>& q) {
    const T rise = q.z - 2.f * kWaist * car.first.z;
    return max(0.6f * (q.x - 0.55f * car.first.x) + 0.8f * rise, 0.8f * (-q.x - 0.92f * car.first.x) + 0.6f * rise);
}

template <class T>
SPLAT_FN T car_distance(const Packet<float>& car, const Vec3<T>& p) {
    const Vec3<T> q = in_car(car, p);
    const float tall = 2.f * car.first.z, waist = kWaist * tall;
    const T bonnet = q.z - waist + 0.12f * max(q.x - 0.5f * car.first.x, 0.f), axle = from_axle(car, q);
    const T body = rounded_box(abs(q.x) - car.first.x, q.y - car.first.y, max(bonnet, 0.2f - q.z), 0.17f);
    const T sides = 0.96f * (q.y - car.first.y + 0.05f) + 0.28f * (q.z - waist);
    const T cabin = rounded_box(past_screens(car, q), sides, max(q.z - tall, waist - 0.2f - q.z), 0.1f);
    const T wheels = max(axle - kWheel, abs(q.y - car.first.y + 0.13f) - 0.11f);
    return min(max(min(body, 0.8f * cabin), kWheel + 0.05f - axle), wheels);
}

}  // namespace splatad::terrain
