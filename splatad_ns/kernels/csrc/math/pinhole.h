// The Jacobian of the perspective projection.
#pragma once

#include "records.h"

namespace splatad {

// J = [fx (1, 0, −x/z); fy (0, 1, −y/z)] / z. As in gsplat, x/z and y/z stop 15% of the image beyond its edges,
// or a Gaussian beside the lens would be smeared across the picture.
template <class T>
struct PinholeJacobian {
    Vec3<T> x, y;
    T inverse_z;
    Vec2<T> follows;  // 1 where the slope follows the position, 0 where it has stopped

    SPLAT_FN PinholeJacobian(const Pinhole& k, const Vec3<T>& position) : inverse_z(1.f / position.z) {
        const T u = k.fx * position.x * inverse_z, v = k.fy * position.y * inverse_z;
        const T held_u = clamp(u, -k.cx - 0.15f * k.width, 1.15f * k.width - k.cx);
        const T held_v = clamp(v, -k.cy - 0.15f * k.height, 1.15f * k.height - k.cy);
        x = {k.fx * inverse_z, 0.f, -held_u * inverse_z};
        y = {0.f, k.fy * inverse_z, -held_v * inverse_z};
        follows = {select(held_u == u, T(1.f), T(0.f)), select(held_v == v, T(1.f), T(0.f))};
    }

    // The gradient of the position, from those of the rows.
    SPLAT_FN Vec3<T> vjp(const Vec3<T>& v_x, const Vec3<T>& v_y) const {
        const T v_u = follows.x * v_x.z, v_v = follows.y * v_y.z;
        return Vec3<T>{v_u * x.x, v_v * y.y, dot(v_x, x) + dot(v_y, y) + v_u * x.z + v_v * y.z} * -inverse_z;
    }
};

}  // namespace splatad
