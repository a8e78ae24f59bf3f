// All of lighting but the shadow pages.
#include "../math/lighting.h"

namespace splatad {

SPLAT_LIGHTING_KERNELS

}  // namespace splatad
