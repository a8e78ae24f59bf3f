# The CPU kernels. They do not link against PyTorch, so one wheel serves every version of it.
# The CUDA kernels ship as source and are compiled on first use.
cmake_minimum_required(VERSION 3.18)
project(splatad_ns LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(OpenMP REQUIRED)

option(SPLATAD_SANITIZE "Build for make sanitize" OFF)
if(SPLATAD_SANITIZE)
  set(mode -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
else()
  set(mode -O3)
endif()

function(add_kernels build lanes)
  nanobind_add_module(_cpu_${build} NOMINSIZE splatad_ns/kernels/csrc/cpu/module.cpp)
  target_compile_definitions(_cpu_${build} PRIVATE SPLATAD_CPU SPLATAD_NAME=_cpu_${build} SPLATAD_LANES=${lanes})
  # No -ffast-math: it would remove the tests for NaN and the rounding trick in lanes.h.
  target_compile_options(_cpu_${build} PRIVATE ${mode} -fno-math-errno -fno-trapping-math -ffp-contract=fast ${ARGN})
  target_link_options(_cpu_${build} PRIVATE ${mode})
  target_link_libraries(_cpu_${build} PRIVATE OpenMP::OpenMP_CXX)
  install(TARGETS _cpu_${build} LIBRARY DESTINATION splatad_ns/kernels)
endfunction()

add_kernels(scalar 1 -fno-tree-vectorize)  # the benchmark's baseline
add_kernels(portable 4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 8 -mavx2 -mfma)
  add_kernels(avx512 16 -mavx512f -mavx512dq -mavx512vl -mfma)
endif()
