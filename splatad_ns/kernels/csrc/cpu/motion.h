// Poses and velocities on the CPU. They are too few for threads.
#pragma once

#include "../math/motion.h"

namespace splatad {

inline void motion_forward(const MotionArgs& args, int /*threads*/) {
    for (int row = 0; row < args.count; ++row) motion_value(args, row);
}

inline void motion_backward(const MotionArgs& args, int /*threads*/) {
    for (long long item = 0; item < (long long)args.count * motion_inputs(args); ++item) motion_gradient(args, item);
}

}  // namespace splatad
