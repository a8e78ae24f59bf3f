// The steps of EWA splatting, done by the installed gsplat's device code. cpu/ewa.h has the same functions.
#pragma once

#include "gsplat.cuh"

#include "../math/pinhole.h"

namespace splatad::ewa {

using V2 = gsplat::vec2<float>;
using V3 = gsplat::vec3<float>;
using V4 = gsplat::vec4<float>;
using M2 = gsplat::mat2<float>;
using M3 = gsplat::mat3<float>;

// GLM keeps matrices by columns.
SPLAT_FN V3 theirs(const Vec3<float>& v) { return V3(v.x, v.y, v.z); }
SPLAT_FN V4 theirs(const Quat<float>& q) { return V4(q.w, q.x, q.y, q.z); }
SPLAT_FN M2 theirs(const Sym2<float>& m) { return M2(m.xx, m.xy, m.xy, m.yy); }
SPLAT_FN M2 their_gradient(const Sym2<float>& m) { return M2(m.xx, 0.5f * m.xy, 0.5f * m.xy, m.yy); }
SPLAT_FN M3 theirs(const Mat3<float>& m) { return glm::transpose(M3(theirs(m.x), theirs(m.y), theirs(m.z))); }
SPLAT_FN Vec3<float> ours(const V3& v) { return {v.x, v.y, v.z}; }
SPLAT_FN Sym2<float> ours(const M2& m) { return {m[0][0], m[0][1], m[1][1]}; }
SPLAT_FN Mat3<float> ours(const M3& m) { return transpose(Mat3<float>{ours(m[0]), ours(m[1]), ours(m[2])}); }

SPLAT_FN Vec3<float> transform(const Mat3<float>& rotation, const Vec3<float>& translation, const Vec3<float>& point) {
    V3 result;
    gsplat::pos_world_to_cam<float>(theirs(rotation), theirs(translation), theirs(point), result);
    return ours(result);
}

SPLAT_FN void transform_vjp(const Body<float>& body, const Vec3<float>& point, const Vec3<float>& v_result,
                            Body<float>& v_body, Vec3<float>& v_point) {
    M3 v_rotation = theirs(v_body.rotation);
    V3 v_translation(0.f), v_input(0.f);
    gsplat::pos_world_to_cam_vjp<float>(theirs(body.rotation), theirs(body.translation), theirs(point),
                                        theirs(v_result), v_rotation, v_translation, v_input);
    v_body.rotation = ours(v_rotation);
    v_body.translation = ours(v_translation);
    v_point = ours(v_input);
}

SPLAT_FN M3 own_covariance(const Gaussian<float>& g) {
    M3 own;
    gsplat::quat_scale_to_covar_preci<float>(theirs(g.quat), theirs(g.scale), &own, nullptr);
    return own;
}

SPLAT_FN Mat3<float> covariance(const Mat3<float>& rotation, const Gaussian<float>& g) {
    M3 turned;
    gsplat::covar_world_to_cam<float>(theirs(rotation), own_covariance(g), turned);
    return ours(turned);
}

SPLAT_FN void covariance_vjp(const Mat3<float>& rotation, const Gaussian<float>& g, const Mat3<float>& v_covariance,
                             Mat3<float>& v_rotation, Gaussian<float>& v_g) {
    M3 v_turn = theirs(v_rotation), v_own(0.f);
    gsplat::covar_world_to_cam_vjp<float>(theirs(rotation), own_covariance(g), theirs(v_covariance), v_turn, v_own);
    V4 v_quat(0.f);
    V3 v_scale(0.f);
    gsplat::quat_scale_to_covar_vjp<float>(theirs(g.quat), theirs(g.scale),
                                           gsplat::quat_to_rotmat<float>(theirs(g.quat)), v_own, v_quat, v_scale);
    v_rotation = ours(v_turn);
    v_g.quat = {v_quat[0], v_quat[1], v_quat[2], v_quat[3]};
    v_g.scale = ours(v_scale);
}

SPLAT_FN void perspective(const Pinhole& k, const Posed<float>& p, Vec2<float>& centre, Sym2<float>& projected) {
    M2 covariance;
    V2 mean;
    gsplat::persp_proj<float>(theirs(p.position), theirs(p.covariance), k.fx, k.fy, k.cx, k.cy, k.width, k.height,
                              covariance, mean);
    centre = {mean.x, mean.y};
    projected = ours(covariance);
}

SPLAT_FN void perspective_vjp(const Pinhole& k, const Posed<float>& p, const Vec2<float>& v_centre,
                              const Sym2<float>& v_projected, Posed<float>& v_p) {
    V3 v_position(0.f);
    M3 v_covariance(0.f);
    gsplat::persp_proj_vjp<float>(theirs(p.position), theirs(p.covariance), k.fx, k.fy, k.cx, k.cy, k.width, k.height,
                                  their_gradient(v_projected), V2(v_centre.x, v_centre.y), v_position, v_covariance);
    v_p.position = ours(v_position);
    v_p.covariance = ours(v_covariance);
}

// gsplat leaves the conic alone when the determinant is not positive; a zero conic is never drawn.
SPLAT_FN Footprint<float> add_blur(float blur, const Sym2<float>& projected) {
    M2 blurred = theirs(projected), conic(0.f);
    float compensation;
    gsplat::add_blur<float>(blur, blurred, compensation);
    gsplat::inverse<float>(blurred, conic);
    return {ours(conic), compensation};
}

SPLAT_FN Sym2<float> add_blur_vjp(float blur, const Footprint<float>& f, const Footprint<float>& v_f) {
    M2 v(0.f);
    gsplat::inverse_vjp<M2>(theirs(f.conic), their_gradient(v_f.conic), v);
    gsplat::add_blur_vjp<float>(blur, theirs(f.conic), f.compensation, v_f.compensation, v);
    return {v[0][0], v[0][1] + v[1][0], v[1][1]};
}

}  // namespace splatad::ewa
