// How rigid bodies' poses and velocities combine. There are few of them, so a gradient is found the plain way: by one
// evaluation on dual numbers for each input.
#pragma once

#include "../arguments.h"
#include "dual.h"
#include "linear.h"

namespace splatad {

// A body's point at x moves at linear + angular × (x − position).
template <class T>
struct Motion {
    Mat3<T> rotation;
    Vec3<T> position, linear, angular;
};

// The quaternion is summed as a series in the squared angle, which has a derivative at zero. It is exact to float32 up
// to half a turn, and always gives a rotation.
template <class T>
SPLAT_FN Mat3<T> rotation_by(const Vec3<T>& rotvec) {
    const T square = 0.25f * dot(rotvec, rotvec);
    T w = 1.f, sinc = 1.f;
    SPLAT_UNROLL
    for (int n = 14; n > 0; n -= 2) {
        w = 1.f - square * w * (1.f / (n * (n - 1)));
        sinc = 1.f - square * sinc * (1.f / (n * (n + 1)));
    }
    const Vec3<T> v = rotvec * (0.5f * sinc), u = v * (2.f / (w * w + dot(v, v)));
    return {{1.f - u.y * v.y - u.z * v.z, u.x * v.y - w * u.z, u.x * v.z + w * u.y},
            {u.x * v.y + w * u.z, 1.f - u.x * v.x - u.z * v.z, u.y * v.z - w * u.x},
            {u.x * v.z - w * u.y, u.y * v.z + w * u.x, 1.f - u.x * v.x - u.y * v.y}};
}

template <class T>
SPLAT_FN Motion<T> retract(const Motion<T>& m, const Vec3<T>& shift, const Vec3<T>& rotvec) {
    return {rotation_by(rotvec) * m.rotation, m.position + shift, m.linear, m.angular};
}

// In the order of `Operation` in motion.py, which says what each does. `b` is a Motion for kCompose and kSeenFrom only.
enum MotionOperation { kCorrect, kAdvance, kCompose, kSeenFrom, kRaise };

template <class T>
SPLAT_FN Motion<T> combine(int operation, const Motion<T>& a, const Motion<T>& b) {
    if (operation == kCorrect) {
        const Vec3<T> shift = b.rotation.x, rotvec = b.rotation.y, linear = b.rotation.z, angular = b.position;
        return retract(Motion<T>{a.rotation, a.position, a.linear + linear, a.angular + angular}, shift, rotvec);
    }
    if (operation == kAdvance) return retract(a, a.linear * fields(b)[0], a.angular * fields(b)[0]);
    if (operation == kCompose) {
        const Vec3<T> arm = a.rotation * b.position;
        return {a.rotation * b.rotation, a.position + arm, a.linear + cross(a.angular, arm), a.angular};
    }
    if (operation == kRaise) {
        const Vec3<T> origin{0.f, 0.f, fields(b)[0]};
        return {a.rotation, a.position - origin, a.linear + cross(a.angular, origin), a.angular};
    }
    const Mat3<T> back = transpose(b.rotation);
    const Vec3<T> position = back * (a.position - b.position), spin = back * a.angular;
    return {back * a.rotation, position, back * (a.linear - b.linear) - cross(spin, position), spin - back * b.angular};
}

// A row's two operands. make(value, input) gets each number with its place among the row's inputs.
template <class T, class Make>
SPLAT_FN Motion<T> combine_row(const MotionArgs& args, long long row, Make make) {
    Motion<T> a, b;
    SPLAT_UNROLL
    for (int i = 0; i < kFields<Motion>; ++i) {
        fields(a)[i] = make(args.motions[row * kFields<Motion> + i], i);
        fields(b)[i] = make(i < args.width ? args.operands[row * args.stride + i] : 0.f, kFields<Motion> + i);
    }
    return combine(args.operation, a, b);
}

SPLAT_FN void motion_value(const MotionArgs& args, long long row) {
    store<Motion>(args.results, row, combine_row<float>(args, row, [](float value, int) { return value; }));
}

SPLAT_FN int motion_inputs(const MotionArgs& args) { return kFields<Motion> + args.width; }

// `item` counts the inputs of all rows.
SPLAT_FN void motion_gradient(const MotionArgs& args, long long item) {
    const long long row = item / motion_inputs(args);
    const int input = int(item % motion_inputs(args));
    const Motion<Dual<float>> result =
        combine_row<Dual<float>>(args, row, [=](float value, int i) { return Dual<float>(value, float(i == input)); });
    float sum = 0.f;
    SPLAT_UNROLL
    for (int i = 0; i < kFields<Motion>; ++i) {
        const float v_result = args.v_results[row * kFields<Motion> + i];
        sum += v_result == 0.f ? 0.f : fields(result)[i].slope * v_result;  // an unused result need not be finite
    }
    if (input < kFields<Motion>) args.v_motions[row * kFields<Motion> + input] = sum;
    else args.v_operands[row * args.width + input - kFields<Motion>] = sum;
}

}  // namespace splatad
