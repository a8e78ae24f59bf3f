// Poses and velocities: a body to a thread, and for the gradient each of its inputs.
#include "../math/motion.h"
#include "warp.cuh"

namespace splatad {

extern "C" __global__ void __launch_bounds__(kBlock) motion_forward(const MotionArgs args) {
    const long long row = blockIdx.x * kBlock + threadIdx.x;
    if (row < args.count) motion_value(args, row);
}

extern "C" __global__ void __launch_bounds__(kBlock) motion_backward(const MotionArgs args) {
    const long long item = blockIdx.x * kBlock + threadIdx.x;
    if (item < (long long)args.count * motion_inputs(args)) motion_gradient(args, item);
}

}  // namespace splatad
