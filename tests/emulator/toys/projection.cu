// Calls gsplat's device code, from a Gaussian's shape to its footprint in the image.
#include "gsplat.cuh"

namespace toy {

using namespace gsplat;

constexpr int kBlock = 256;

struct ProjectionArguments {
    const vec3<float>* means;
    const vec4<float>* quats;
    const vec3<float>* scales;
    vec2<float>* means2d;
    mat2<float>* covars2d;
    float focal;
    int size;
};

extern "C" __global__ void __launch_bounds__(kBlock) project(const ProjectionArguments a) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    mat3<float> covar;
    quat_scale_to_covar_preci<float>(a.quats[i], a.scales[i], &covar, nullptr);
    const float centre = 0.5f * a.size;
    persp_proj<float>(a.means[i], covar, a.focal, a.focal, centre, centre, a.size, a.size, a.covars2d[i], a.means2d[i]);
}

// A template is checked only when it is instantiated.
#define INSTANTIATE(function) __device__ auto* instance_of_##function = &gsplat::function<float>;
INSTANTIATE(quat_scale_to_covar_vjp)
INSTANTIATE(pos_world_to_cam)
INSTANTIATE(pos_world_to_cam_vjp)
INSTANTIATE(covar_world_to_cam)
INSTANTIATE(covar_world_to_cam_vjp)
INSTANTIATE(persp_proj_vjp)
INSTANTIATE(fisheye_proj)
INSTANTIATE(fisheye_proj_vjp)
INSTANTIATE(inverse)
INSTANTIATE(add_blur)
INSTANTIATE(add_blur_vjp)

}  // namespace toy
