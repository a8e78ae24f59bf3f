// The steps of EWA splatting that CUDA takes from gsplat (see cuda/ewa.cuh), written for vectors.
#pragma once

#include "../math/pinhole.h"

namespace splatad::ewa {

template <class T>
SPLAT_FN Vec3<T> transform(const Mat3<T>& rotation, const Vec3<T>& translation, const Vec3<T>& point) {
    return rotation * point + translation;
}

template <class T>
SPLAT_FN void transform_vjp(const Body<T>& body, const Vec3<T>& point, const Vec3<T>& v_result, Body<T>& v_body,
                            Vec3<T>& v_point) {
    v_body.rotation = v_body.rotation + outer(v_result, point);
    v_body.translation = v_result;
    v_point = v_result * body.rotation;
}

template <class T>
SPLAT_FN T squared_norm(const Quat<T>& q) {
    return q.w * q.w + q.x * q.x + q.y * q.y + q.z * q.z;
}

// R = I + 2 (w [u]× + [u]×²) / |q|², for q = (w, u)
template <class T>
SPLAT_FN Mat3<T> rotation_matrix(const Quat<T>& q) {
    const T k = 2.f / squared_norm(q);
    const T x = k * q.x, y = k * q.y, z = k * q.z;
    return {{1.f - y * q.y - z * q.z, x * q.y - z * q.w, x * q.z + y * q.w},
            {x * q.y + z * q.w, 1.f - x * q.x - z * q.z, y * q.z - x * q.w},
            {x * q.z - y * q.w, y * q.z + x * q.w, 1.f - x * q.x - y * q.y}};
}

// M diag(s)
template <class T>
SPLAT_FN Mat3<T> scale_columns(const Mat3<T>& m, const Vec3<T>& s) {
    return {{m.x.x * s.x, m.x.y * s.y, m.x.z * s.z},
            {m.y.x * s.x, m.y.y * s.y, m.y.z * s.z},
            {m.z.x * s.x, m.z.y * s.y, m.z.z * s.z}};
}

// Σ = A Aᵀ, with A = rotation R(quat) diag(scale)
template <class T>
SPLAT_FN Mat3<T> covariance(const Mat3<T>& rotation, const Gaussian<T>& g) {
    const Mat3<T> axes = rotation * scale_columns(rotation_matrix(g.quat), g.scale);
    return axes * transpose(axes);
}

// A change of the quaternion can only turn R, so its gradient is that of a small turn τ: 2 (0, τ) q / |q|².
template <class T>
SPLAT_FN void covariance_vjp(const Mat3<T>& rotation, const Gaussian<T>& g, const Mat3<T>& v_covariance,
                             Mat3<T>& v_rotation, Gaussian<T>& v_g) {
    const Mat3<T> unit = rotation_matrix(g.quat), own = scale_columns(unit, g.scale);
    const Mat3<T> v_axes = (v_covariance + transpose(v_covariance)) * (rotation * own);
    v_rotation = v_rotation + v_axes * transpose(own);
    const Mat3<T> columns = transpose(unit), v_columns = transpose(v_axes) * rotation;
    v_g.scale = {dot(columns.x, v_columns.x), dot(columns.y, v_columns.y), dot(columns.z, v_columns.z)};
    const Vec3<T> turn = (cross(columns.x, v_columns.x) * g.scale.x + cross(columns.y, v_columns.y) * g.scale.y +
                          cross(columns.z, v_columns.z) * g.scale.z) *
                         (2.f / squared_norm(g.quat));
    const Vec3<T> u{g.quat.x, g.quat.y, g.quat.z}, v_u = turn * g.quat.w + cross(turn, u);
    v_g.quat = {-dot(turn, u), v_u.x, v_u.y, v_u.z};
}

// centre = (fx x/z + cx, fy y/z + cy); Σᴵ = J Σ Jᵀ
template <class T>
SPLAT_FN void perspective(const Pinhole& k, const Posed<T>& p, Vec2<T>& centre, Sym2<T>& projected) {
    const PinholeJacobian<T> j(k, p.position);
    centre = {k.fx * p.position.x * j.inverse_z + k.cx, k.fy * p.position.y * j.inverse_z + k.cy};
    const Vec3<T> along_y = p.covariance * j.y;
    projected = {dot(j.x, p.covariance * j.x), dot(j.x, along_y), dot(j.y, along_y)};
}

template <class T>
SPLAT_FN void perspective_vjp(const Pinhole& k, const Posed<T>& p, const Vec2<T>& v_centre, const Sym2<T>& v_projected,
                              Posed<T>& v_p) {
    const PinholeJacobian<T> j(k, p.position);
    const Vec3<T> pull_x = j.x * v_projected.xx + j.y * (0.5f * v_projected.xy);
    const Vec3<T> pull_y = j.y * v_projected.yy + j.x * (0.5f * v_projected.xy);
    v_p.covariance = outer(j.x, pull_x) + outer(j.y, pull_y);
    const T v_x = j.x.x * v_centre.x, v_y = j.y.y * v_centre.y;
    v_p.position = Vec3<T>{v_x, v_y, -(v_x * p.position.x + v_y * p.position.y) * j.inverse_z} +
                   j.vjp(p.covariance * pull_x, p.covariance * pull_y) * T(2.f);
}

template <class T>
SPLAT_FN Footprint<T> add_blur(float blur, const Sym2<T>& projected) {
    const Sym2<T> blurred{projected.xx + blur, projected.xy, projected.yy + blur};
    const T inverse = 1.f / determinant(blurred);
    return {{blurred.yy * inverse, -blurred.xy * inverse, blurred.xx * inverse},
            sqrt(max(determinant(projected) * inverse, 0.f))};
}

// With P the conic and c the compensation: dP = −P dΣ P, and ∂c²/∂Σ = (1 − c²) P − s det(P) I.
template <class T>
SPLAT_FN Sym2<T> add_blur_vjp(float blur, const Footprint<T>& f, const Footprint<T>& v_f) {
    const Sym2<T>& p = f.conic;
    const Sym2<T> v{v_f.conic.xx, 0.5f * v_f.conic.xy, v_f.conic.yy};
    const Vec2<T> first = p * (v * Vec2<T>{p.xx, p.xy}), second = p * (v * Vec2<T>{p.xy, p.yy});
    const T v_squared = 0.5f * v_f.compensation / (f.compensation + 1e-6f);
    const T along = v_squared * (1.f - f.compensation * f.compensation), even = v_squared * blur * determinant(p);
    return {along * p.xx - even - first.x, 2.f * (along * p.xy - first.y), along * p.yy - even - second.y};
}

}  // namespace splatad::ewa
