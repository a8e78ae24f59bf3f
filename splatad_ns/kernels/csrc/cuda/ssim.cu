// Structural similarity, a patch of 16 rows by 64 floats to a block.
#include "../math/ssim.h"
#include "warp.cuh"

namespace splatad {

constexpr int kPatchRows = 16, kPatchColumns = 64, kLine = kPatchColumns + kMarginColumns, kMap = kPatchRows * kLine;

template <class Pass>
SPLAT_FN void filter(const Pass& pass, float* maps) {
    const int across = (pass.columns + kPatchColumns - 1) / kPatchColumns;
    const int top = blockIdx.x / across * kPatchRows, left = blockIdx.x % across * kPatchColumns;
    for (int i = threadIdx.x; i < kMap; i += kBlock) {
        const int row = top + i / kLine, column = left + i % kLine;
        if (row < pass.rows && column < pass.columns + kMarginColumns) filter_down(pass, row, column, maps + i, kMap);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < kPatchRows * kPatchColumns; i += kBlock) {
        const int down = i / kPatchColumns, along = i % kPatchColumns;
        if (top + down < pass.rows && left + along < pass.columns)
            filter_across(pass, top + down, left + along, maps + down * kLine + along, kMap);
    }
}

extern "C" __global__ void __launch_bounds__(kBlock) ssim_value(const SsimArgs args) {
    __shared__ float maps[SsimValue<true>::kMaps * kMap];
    if (args.partials) filter(SsimValue<true>{args}, maps);
    else filter(SsimValue<false>{args}, maps);
}

extern "C" __global__ void __launch_bounds__(kBlock) ssim_gradient(const SsimArgs args) {
    __shared__ float maps[SsimGradient::kMaps * kMap];
    filter(SsimGradient{args}, maps);
}

}  // namespace splatad
