// The decoders' float32 layers on the CPU. They are only 16 or 32 channels wide, and at that width PyTorch's
// convolutions and matrix products reach this speed on some processors and a third of it on others.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "../arguments.h"
#include "lanes.h"

namespace splatad {

// A block of the product is twelve vectors, which stay in registers.
constexpr int kBlockColumns = 16, kBlockVectors = kBlockColumns / kLanes, kBlockRows = std::max(12 / kBlockVectors, 1);

constexpr int round_up(int count, int multiple) { return (count + multiple - 1) / multiple * multiple; }

// c[i, j] += Σₖ a[i row_step + k depth_step] b[k, j]. Both `rows` and `columns` are whole blocks.
inline void add_product(float* c, const float* a, const float* b, int rows, int columns, int depth, long row_step,
                        long depth_step) {
    for (int row = 0; row < rows; row += kBlockRows) {
        for (int column = 0; column < columns; column += kBlockColumns) {
            const auto load = [](const float* from) {
                Floats vector;
                std::memcpy(&vector, from, sizeof(vector));
                return vector;
            };
            const float *left = a + row * row_step, *right = b + column;
            Floats sums[kBlockRows][kBlockVectors] = {};
            for (int k = 0; k < depth; ++k, left += depth_step, right += columns) {
                SPLAT_UNROLL
                for (int i = 0; i < kBlockRows; ++i) {
                    SPLAT_UNROLL
                    for (int j = 0; j < kBlockVectors; ++j) sums[i][j] += left[i * row_step] * load(right + j * kLanes);
                }
            }
            SPLAT_UNROLL
            for (int i = 0; i < kBlockRows; ++i) {
                SPLAT_UNROLL
                for (int j = 0; j < kBlockVectors; ++j) {
                    float* to = c + long(row + i) * columns + column + j * kLanes;
                    const Floats sum = load(to) + sums[i][j];
                    std::memcpy(to, &sum, sizeof(sum));
                }
            }
        }
    }
}

// A run of pixels within one row of the image, short enough to stay in the first-level cache.
struct Run {
    static constexpr int kLongest = 96;
    int y, x, length;
    long first;

    static long count(const LayerArgs& args) { return args.height * (round_up(args.width, kLongest) / long(kLongest)); }

    Run(const LayerArgs& args, long index) {
        const int per_row = round_up(args.width, kLongest) / kLongest;
        y = int(index / per_row), x = int(index % per_row) * kLongest, length = std::min(kLongest, args.width - x);
        first = long(y) * args.width + x;
    }

    static size_t window_floats(const LayerArgs& args) {
        return size_t(kLongest + args.side) * args.inputs + kBlockRows;
    }

    // The inputs under one row of the filter, with zeros beyond the image's sides; null beyond its top and bottom.
    // A pixel's `side` neighbours follow each other there, so that the row acts as one matrix. Near the sides, where
    // whole blocks would reach beyond the row, they are copied to `copy`.
    const float* fetch(const LayerArgs& args, int filter_row, float* copy) const {
        const int margin = args.side / 2, row = y + filter_row - margin;
        if (row < 0 || row >= args.height) return nullptr;
        const int from = std::max(x - margin, 0), to = std::min(x + length + margin, args.width);
        const float* source = args.input + long(row) * args.width * args.inputs;
        if (x >= margin && long(args.width - x - margin) * args.inputs >= long(window_floats(args)))
            return source + long(from) * args.inputs;
        float* window = std::fill_n(copy, (from - (x - margin)) * args.inputs, 0.f);
        window = std::copy(source + long(from) * args.inputs, source + long(to) * args.inputs, window);
        std::fill_n(window, (x + length + margin - to) * args.inputs, 0.f);
        return copy;
    }
};

inline void layer_forward(const LayerArgs& args, int threads) {
    const int columns = round_up(args.outputs, kBlockColumns), depth = args.side * args.inputs;
    const size_t stride = Run::window_floats(args) + size_t(Run::kLongest) * columns;
    std::vector<float> scratch(threads * stride);
    const float floor = args.relu ? 0.f : -HUGE_VALF;
#pragma omp parallel for num_threads(threads)
    for (int slice = 0; slice < threads; ++slice) {
        float *sums = &scratch[slice * stride], *window = sums + Run::kLongest * columns;
        for (long r = Run::count(args) * slice / threads; r < Run::count(args) * (slice + 1) / threads; ++r) {
            const Run run(args, r);
            std::fill_n(sums, Run::kLongest * columns, 0.f);
            for (int row = 0; row < args.side; ++row)
                if (const float* inputs = run.fetch(args, row, window))
                    add_product(sums, inputs, args.weights + long(row) * depth * columns,
                                round_up(run.length, kBlockRows), columns, depth, args.inputs, 1);
            for (int i = 0; i < run.length; ++i) {
                const long at = (run.first + i) * args.outputs;
#pragma omp simd
                for (int j = 0; j < args.outputs; ++j) {
                    const float sum = sums[i * columns + j] + args.bias[j] + (args.skip ? args.skip[at + j] : 0.f);
                    args.output[at + j] = max(floor, sum);
                }
            }
        }
    }
}

// The gradients of the weights and the bias. That of the input is a forward pass with the filter turned round.
inline void layer_backward(const LayerArgs& args, int threads) {
    const int columns = round_up(args.outputs, kBlockColumns), depth = args.side * args.inputs;
    const long per_row = long(round_up(depth, kBlockRows)) * columns, totals = args.side * per_row + columns;
    const size_t stride = totals + size_t(Run::kLongest) * columns + Run::window_floats(args);
    std::vector<float> scratch(threads * stride);
#pragma omp parallel for num_threads(threads)
    for (int slice = 0; slice < threads; ++slice) {
        float *v_weights = &scratch[slice * stride], *v_bias = v_weights + args.side * per_row;
        float *v_sums = v_weights + totals, *window = v_sums + Run::kLongest * columns;
        for (long r = Run::count(args) * slice / threads; r < Run::count(args) * (slice + 1) / threads; ++r) {
            const Run run(args, r);
            for (int i = 0; i < run.length; ++i) {
                const long at = (run.first + i) * args.outputs;
#pragma omp simd
                for (int j = 0; j < args.outputs; ++j) {
                    const float output = args.output[at + j], v_output = args.v_output[at + j];
                    const float v_sum = args.relu && output <= 0.f ? 0.f : v_output;
                    v_sums[i * columns + j] = args.v_sum[at + j] = v_sum;
                    v_bias[j] += v_sum;
                }
            }
            for (int row = 0; row < args.side; ++row)
                if (const float* inputs = run.fetch(args, row, window))
                    add_product(v_weights + row * per_row, inputs, v_sums, round_up(depth, kBlockRows), columns,
                                run.length, 1, args.inputs);
        }
    }
    for (int slice = 0; slice < threads; ++slice) {
        const float* sums = &scratch[slice * stride];
        for (int j = 0; j < args.outputs; ++j) args.v_bias[j] += sums[args.side * per_row + j];
        for (int row = 0; row < args.side; ++row)
            for (int k = 0; k < depth; ++k)
                for (int j = 0; j < args.outputs; ++j)
                    args.v_weights[long(row * depth + k) * args.outputs + j] += sums[row * per_row + k * columns + j];
    }
}

}  // namespace splatad
