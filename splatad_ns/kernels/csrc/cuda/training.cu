// A training step's losses, and its work on the small parameters.
#include "../math/training.h"

namespace splatad {

SPLAT_TRAINING_KERNELS

}  // namespace splatad
