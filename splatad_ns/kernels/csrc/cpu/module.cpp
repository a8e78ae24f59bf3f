// The CPU kernels as a Python module. It is built once for each instruction set, as a library of its own, so the
// linker can never hand a wide copy of an inline function to a narrower build.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>

#include "bin.h"
#include "blend.h"
#include "blend_backward.h"
#include "cull.h"
#include "fused_adam.h"
#include "layer.h"
#include "motion.h"
#include "project.h"
#include "shadows.h"
#include "ssim.h"
#include "surfaces.h"
#include "terrain.h"

#include "../math/develop.h"
#include "../math/training.h"
#include "../math/lighting.h"

namespace nb = nanobind;
using namespace splatad;

namespace {

template <class Args>
Args unpack(const nb::bytes& packed) {
    if (packed.size() != sizeof(Args))
        throw std::runtime_error("the CPU kernels are out of date; reinstall splatad-ns");
    Args args;
    std::memcpy(&args, packed.c_str(), sizeof(Args));
    return args;
}

template <class Args>
void define(nb::module_& module, const char* name, void (*kernel)(const Args&, int)) {
    module.def(name, [kernel](const nb::bytes& packed, int threads) {
        const Args args = unpack<Args>(packed);
        nb::gil_scoped_release unlocked;
        kernel(args, threads);
    });
}

template <class Args>
void define(nb::module_& module, const char* name, Integers (*kernel)(const Args&, int)) {
    module.def(name, [kernel](const nb::bytes& packed, int threads) {
        const Args args = unpack<Args>(packed);
        Integers result;
        {
            nb::gil_scoped_release unlocked;
            result = kernel(args, threads);
        }
        int* values = result.values.release();
        const nb::capsule owner(values, [](void* memory) noexcept { delete[] static_cast<int*>(memory); });
        return nb::ndarray<nb::numpy, int>(values, {result.count}, owner);
    });
}

template <class Sensor>
void define_projection(nb::module_ module) {
    define(module, "cull", cull<Sensor>);
    define(module, "project_forward", project_forward<Sensor>);
    define(module, "project_backward", project_backward<Sensor>);
}

template <class Sensor>
void define_sensor(nb::module_ module) {
    define_projection<Sensor>(module);
    define(module, "bin", bin<Sensor>);
    define(module, "blend_forward", blend_forward<Sensor>);
    define(module, "blend_backward", blend_backward<Sensor>);
}

}  // namespace

#define SPLATAD_MODULE(name, variable) NB_MODULE(name, variable)  // expands the name first

SPLATAD_MODULE(SPLATAD_NAME, module) {
    define_sensor<Camera>(module.def_submodule("Camera"));
    define_sensor<Lidar>(module.def_submodule("Lidar"));
    define_projection<LensCamera>(module.def_submodule("LensCamera"));
    nb::module_ absgrad = module.def_submodule("AbsgradCamera");
    define(absgrad, "blend_backward", blend_backward<AbsgradCamera>);
    define(module, "layer_forward", layer_forward);
    define(module, "layer_backward", layer_backward);
    define(module, "motion_forward", motion_forward);
    define(module, "motion_backward", motion_backward);
    define(module, "ssim_value", ssim_value);
    define(module, "ssim_gradient", filter<SsimGradient>);
    define(module, "sort_groups", sort_groups);
    define(module, "adam_step", adam_step);
    define(module, "trace_terrain", terrain::trace_terrain);
    define(module, "shadow_pages", bands::shadow_pages);
    define(module, "blend_surfaces", bands::blend_surfaces);
    SPLAT_DECODER_KERNELS
    SPLAT_TRAINING_KERNELS
    SPLAT_LIGHTING_KERNELS
    module.def("prefer_huge_pages", prefer_huge_pages);
    module.def("widest_build", [] {
#ifdef __x86_64__
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512vl"))
            return "avx512";
        if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "avx2";
#endif
        return "portable";
    });
}
