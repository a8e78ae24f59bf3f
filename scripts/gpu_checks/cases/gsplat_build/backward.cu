// The backward kernels of gsplat's `rasterization`, from its own sources.
#include "fully_fused_projection_bwd.cu"
#include "fully_fused_projection_packed_bwd.cu"
#include "rasterize_to_pixels_bwd.cu"
