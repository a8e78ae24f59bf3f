// Covariances, the change of frame, perspective and antialiasing: gsplat's on CUDA, and their twins on the CPU.
#pragma once

#ifdef SPLATAD_CPU
#include "../cpu/ewa.h"
#else
#include "../cuda/ewa.cuh"
#endif
