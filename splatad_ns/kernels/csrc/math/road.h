// The discs that tile the road. A disc's first axis is its normal.
#pragma once

#include "../training_arguments.h"
#include "pixels.h"

namespace splatad::pixel {

// term = opacity weight · (1 − opacity) + scale weight · Σ (greatest scale − scale)
SPLAT_FN void reward_discs(const RoadArgs& args, const Pixels& discs) {
    discs.one_by_one([&](long long disc, int) {
        const long long row = args.rows[disc];
        args.terms[disc] = 0.f;
        if (row < 0 || row >= args.count) return;
        const float clear = 1.f / (1.f + exp(args.opacities[row]));
        float term = args.opacity_weight * clear;
        if (args.v_opacities) args.v_opacities[row] -= term * (1.f - clear);
        SPLAT_UNROLL
        for (int axis = 0; axis < 3; ++axis) {
            const float scale = exp(args.scales[3 * row + axis]);
            term += args.scale_weight * (exp(args.ceilings[3 * disc + axis]) - scale);
            if (args.v_scales) args.v_scales[3 * row + axis] -= args.scale_weight * scale;
        }
        args.terms[disc] = term;
    });
}

// The quaternion after the shortest turn that lays its first axis along the normal, or against it. Its length stays.
SPLAT_FN Quat<float> levelled(const Quat<float>& q, const Vec3<float>& normal) {
    const Vec3<float> v{q.x, q.y, q.z};
    const float twice = 2.f / max(q.w * q.w + dot(v, v), 1e-24f);
    const Vec3<float> axis{1.f - twice * (q.y * q.y + q.z * q.z), twice * (q.x * q.y + q.w * q.z),
                           twice * (q.x * q.z - q.w * q.y)};
    const float cosine = dot(axis, normal), s = 1.f + abs(cosine);
    const Vec3<float> u = cross(axis, normal) * (cosine < 0.f ? -1.f : 1.f);
    const float per_length = 1.f / sqrt(s * s + dot(u, u));
    const Vec3<float> turned = (v * s + u * q.w + cross(u, v)) * per_length;
    return {(s * q.w - dot(u, v)) * per_length, turned.x, turned.y, turned.z};
}

// The comparisons are so ordered that a NaN stays one, and a run that has diverged is found out.
SPLAT_FN void lay_discs(const RoadArgs& args, const Pixels& discs) {
    discs.one_by_one([&](long long disc, int) {
        const long long row = args.rows[disc];
        if (row < 0 || row >= args.count) return;
        const Vec3<float> normal = load<Vec3>(args.planes + 4 * disc, 0), mean = load<Vec3>(args.means, row);
        const float lift = dot(mean, normal) - args.planes[4 * disc + 3];
        store<Vec3>(args.means, row, mean - normal * (lift - clamp(lift, -args.play, args.play)));
        store<Quat>(args.quats, row, levelled(load<Quat>(args.quats, row), normal));
        SPLAT_UNROLL
        for (int axis = 0; axis < 3; ++axis)
            args.scales[3 * row + axis] = min(args.ceilings[3 * disc + axis], args.scales[3 * row + axis]);
        args.opacities[row] = max(0.f, args.opacities[row]);
        if (args.lidar_biases) args.lidar_biases[row] = 0.f;
    });
}

}  // namespace splatad::pixel
