// What gsplat's blending kernel needs around it. The kernel itself is appended from the installed gsplat.
#include "gsplat.cuh"

#define GSPLAT_PRAGMA_UNROLL

namespace gsplat::cg {

struct thread_block {
    uint3 group_index() const { return blockIdx; }
    uint3 thread_index() const { return threadIdx; }
    unsigned size() const { return emulator::block_size(); }
    unsigned thread_rank() const { return emulator::thread_rank(); }
    void sync(EMULATOR_SITE) const { __syncthreads(site); }
};

inline thread_block this_thread_block() { return {}; }

}  // namespace gsplat::cg

struct BlendArguments {
    const gsplat::vec2<float>* means2d;
    const gsplat::vec3<float>* conics;
    const float *colors, *opacities;
    const int *tile_offsets, *flatten_ids;
    float *image, *alpha;
    int* last_ids;
    unsigned gaussians, intersections, width, height;
};

// A macro, since it can be expanded only after the kernel.
#define BLEND_ENTRY_POINT                                                                                            \
    extern "C" __global__ void blend(const BlendArguments a) {                                                       \
        gsplat::rasterize_to_pixels_fwd_kernel<CHANNELS, float>(                                                     \
            gridDim.x, a.gaussians, a.intersections, /*packed=*/false, a.means2d, a.conics, a.colors, a.opacities,   \
            /*backgrounds=*/nullptr, /*masks=*/nullptr, a.width, a.height, /*tile_size=*/blockDim.x,                 \
            /*tile_width=*/gridDim.z, /*tile_height=*/gridDim.y, a.tile_offsets, a.flatten_ids, a.image, a.alpha,    \
            a.last_ids);                                                                                             \
    }
