// The CPU kernels as a Python module. It is built once for each instruction set, as a library of its own, so the
// linker can never hand a wide copy of an inline function to a narrower build.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>

#include "bin.h"
#include "blend.h"
#include "layer.h"
#include "project.h"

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

template <class Sensor>
void define_sensor(nb::module_ module) {
    define(module, "cull", cull<Sensor>);
    define(module, "project_forward", project_forward<Sensor>);
    define(module, "project_backward", project_backward<Sensor>);
    define<BlendArgs>(module, "blend_forward", [](const BlendArgs& args, int threads) {
        (args.channels <= 4 ? blend_forward<Sensor, 4> : blend_forward<Sensor, kMaxChannels>)(args, threads);
    });
    define<BlendArgs>(module, "blend_backward", [](const BlendArgs& args, int threads) {
        (args.channels <= 4 ? blend_backward<Sensor, 4> : blend_backward<Sensor, kMaxChannels>)(args, threads);
    });
    module.def("bin", [](const nb::bytes& packed, int threads) {
        const BinArgs args = unpack<BinArgs>(packed);
        int* lists;
        {
            nb::gil_scoped_release unlocked;
            lists = bin<Sensor>(args, threads).release();
        }
        const nb::capsule owner(lists, [](void* memory) noexcept { delete[] static_cast<int*>(memory); });
        return nb::ndarray<nb::numpy, int>(lists, {size_t(args.offsets[args.view.rows * args.view.columns])}, owner);
    });
}

}  // namespace

#define SPLATAD_MODULE(name, variable) NB_MODULE(name, variable)  // expands the name first

SPLATAD_MODULE(SPLATAD_NAME, module) {
    define_sensor<Camera>(module.def_submodule("Camera"));
    define_sensor<Lidar>(module.def_submodule("Lidar"));
    define(module, "layer_forward", layer_forward);
    define(module, "layer_backward", layer_backward);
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
