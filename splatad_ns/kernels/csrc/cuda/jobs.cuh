// The runs of math/jobs.h on a GPU.
#pragma once

namespace splatad {

template <class Visit>
SPLAT_FN void Run::for_items(Visit visit) const {
    for (int item = begin + threadIdx.x; item < end; item += kBlock) visit(Pixels{1, end, 0, item});
}

SPLAT_FN float Run::total(float share) const {
    __shared__ float of_warps[kBlock / kWarp];
    const float shares[1] = {share};
    const float of_warp = warp_sums(shares);
    if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = of_warp;
    __syncthreads();
    float sum = 0.f;
    for (int warp = 0; warp < kBlock / kWarp; ++warp) sum += of_warps[warp];
    return sum;
}

SPLAT_FN bool Run::leads() const { return threadIdx.x == 0; }

}  // namespace splatad

#define SPLAT_JOB_KERNEL(name, Args)                                                                   \
    extern "C" __global__ void __launch_bounds__(kBlock) name(const Args args) {                       \
        do_run(args, blockIdx.x, [&](const auto& one, const Run& run) { job::name(args, one, run); }); \
    }
