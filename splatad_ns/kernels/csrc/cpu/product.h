// Products of small matrices. The decoders are only 16 or 32 channels wide, and at that width PyTorch's products reach
// this speed on some processors and a third of it on others.
#pragma once

#include "rows.h"

namespace splatad {

// A block of the product is twelve vectors, which stay in registers.
constexpr int kBlockColumns = 16, kBlockVectors = kBlockColumns / kLanes, kBlockRows = std::max(12 / kBlockVectors, 1);

constexpr int round_up(int count, int multiple) { return (count + multiple - 1) / multiple * multiple; }

// c[i, j] = Σₖ a[i row_step + k depth_step] b[k, j], or that added to c. Both `rows` and `columns` are whole blocks.
template <bool kAdd>
SPLAT_FN void product(float* c, const float* a, const float* b, int rows, int columns, int depth, long row_step,
                      long depth_step) {
    for (int row = 0; row < rows; row += kBlockRows) {
        for (int column = 0; column < columns; column += kBlockColumns) {
            const float *left = a + row * row_step, *right = b + column;
            Floats sums[kBlockRows][kBlockVectors] = {};
            for (int k = 0; k < depth; ++k, left += depth_step, right += columns) {
                SPLAT_UNROLL
                for (int i = 0; i < kBlockRows; ++i) {
                    SPLAT_UNROLL
                    for (int j = 0; j < kBlockVectors; ++j)
                        sums[i][j] += left[i * row_step] * load_first(right + j * kLanes).v;
                }
            }
            SPLAT_UNROLL
            for (int i = 0; i < kBlockRows; ++i) {
                SPLAT_UNROLL
                for (int j = 0; j < kBlockVectors; ++j) {
                    float* to = c + long(row + i) * columns + column + j * kLanes;
                    store_first(to, kAdd ? load_first(to).v + sums[i][j] : sums[i][j]);
                }
            }
        }
    }
}

// visit(first, lanes) for each vector of `count` floats. For whole vectors, `lanes` is a constant.
template <class Visit>
SPLAT_FN void for_each_vector(int count, Visit visit) {
    int first = 0;
    for (; first + kLanes <= count; first += kLanes) visit(first, kLanes);
    if (first < count) visit(first, count - first);
}

}  // namespace splatad
