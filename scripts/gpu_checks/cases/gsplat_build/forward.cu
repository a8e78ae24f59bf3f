// The forward kernels of gsplat's `rasterization`, from its own sources, and the bindings that it calls.
#include "fully_fused_projection_fwd.cu"
#include "fully_fused_projection_packed_fwd.cu"
#include "isect_tiles.cu"
#include "rasterize_to_pixels_fwd.cu"

#define BIND(name) module.def(#name, &gsplat::name##_tensor)

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  pybind11::enum_<gsplat::CameraModelType>(module, "CameraModelType").value("PINHOLE", gsplat::PINHOLE);
  BIND(fully_fused_projection_fwd);
  BIND(fully_fused_projection_bwd);
  BIND(fully_fused_projection_packed_fwd);
  BIND(fully_fused_projection_packed_bwd);
  BIND(isect_tiles);
  BIND(isect_offset_encode);
  BIND(rasterize_to_pixels_fwd);
  BIND(rasterize_to_pixels_bwd);
}
