// Structural similarity on the CPU, in pieces of a row that stay in the first-level cache.
#pragma once

#include <algorithm>

#include "../math/ssim.h"

namespace splatad {

template <class Pass>
void filter(const SsimArgs& args, int threads) {
    constexpr int kLine = 1024, kPiece = kLine - 32;
    static_assert(kPiece + kMarginColumns <= kLine);
#pragma omp parallel num_threads(threads)
    {
        const Pass pass{args};
        alignas(64) float lines[Pass::kMaps * kLine];
#pragma omp for
        for (int row = 0; row < pass.rows; ++row) {
            for (int first = 0; first < pass.columns; first += kPiece) {
                const int count = std::min(kPiece, pass.columns - first);
#pragma GCC ivdep
                for (int i = 0; i < count + kMarginColumns; ++i) filter_down(pass, row, first + i, lines + i, kLine);
#pragma GCC ivdep
                for (int i = 0; i < count; ++i) filter_across(pass, row, first + i, lines + i, kLine);
            }
        }
    }
}

inline void ssim_value(const SsimArgs& args, int threads) {
    (args.partials ? filter<SsimValue<true>> : filter<SsimValue<false>>)(args, threads);
}

}  // namespace splatad
