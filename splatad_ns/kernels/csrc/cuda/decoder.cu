// All that the decoders do besides their convolutions.
#include "../math/develop.h"

namespace splatad {

SPLAT_DECODER_KERNELS

}  // namespace splatad
