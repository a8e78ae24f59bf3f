// The installed gsplat's device functions (gsplat::persp_proj and the rest of its utils.cuh) and their GLM types.
#pragma once

// gsplat's helpers.cuh and types.cuh need PyTorch's headers and the CUDA toolkit's, so their include guards are set
// here. All that utils.cuh takes from them is below. standins/ replaces the standard headers, which NVRTC lacks.
#define GSPLAT_CUDA_HELPERS_H
#define GSPLAT_CUDA_TYPES_H

#pragma nv_diag_suppress 20012  // GLM marks defaulted constructors __device__; the warnings would bury real errors

#include <cstdint>
#include <glm/glm.hpp>

namespace gsplat {

template <typename T> using vec2 = glm::vec<2, T>;
template <typename T> using vec3 = glm::vec<3, T>;
template <typename T> using vec4 = glm::vec<4, T>;
template <typename T> using mat2 = glm::mat<2, 2, T>;
template <typename T> using mat3 = glm::mat<3, 3, T>;
template <typename T> using mat4 = glm::mat<4, 4, T>;
template <typename T> using mat3x2 = glm::mat<3, 2, T>;

template <typename T> __device__ T sum(vec3<T> v) { return v.x + v.y + v.z; }

}  // namespace gsplat

#include <utils.cuh>
