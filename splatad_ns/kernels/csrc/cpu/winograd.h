// A 3×3 convolution by Winograd's F(4×4, 3×3), which takes a quarter of the multiplications. With d the 6×6 inputs
// around a tile of 4×4 outputs and g the filter, the outputs are Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A. Summed over the input
// channels, each of the 36 terms in the brackets is a matrix product. layer.py applies G.
#pragma once

#include "../arguments.h"
#include "memory.h"
#include "product.h"

namespace splatad {

constexpr int kOutputSide = 4, kInputSide = 6;

// Each transform takes one vector from each of some places, and gives put(index, vector) its results.
template <class Get, class Put>
SPLAT_FN void times_b_transposed(Get get, Put put) {
    const Lanes d1 = get(1), d2 = get(2), d3 = get(3), d4 = get(4);
    const Lanes even = d4 - 4.f * d2, odd = d3 - 4.f * d1, near_even = d4 - d2, near_odd = d3 - d1;
    put(0, 4.f * get(0) + (even - d2));
    put(1, even + odd);
    put(2, even - odd);
    put(3, near_even + 2.f * near_odd);
    put(4, near_even - 2.f * near_odd);
    put(5, get(5) - (4.f * near_odd + d3));
}

template <class Get, class Put>
SPLAT_FN void times_a_transposed(Get get, Put put) {
    const Lanes m1 = get(1), m2 = get(2), m3 = get(3), m4 = get(4);
    const Lanes even = m1 + m2, odd = m1 - m2, far_even = m3 + m4, far_odd = m3 - m4;
    put(0, get(0) + even + far_even);
    put(1, odd + 2.f * far_odd);
    put(2, even + 4.f * far_even);
    put(3, odd + 8.f * far_odd + get(5));
}

template <class Get, class Put>
SPLAT_FN void times_a(Get get, Put put) {
    const Lanes y0 = get(0), y1 = get(1), y2 = get(2), y3 = get(3);
    const Lanes even = y0 + y2, odd = y1 + y3, far_even = y0 + 4.f * y2, far_odd = y1 + 4.f * y3;
    put(0, y0);
    put(1, even + odd);
    put(2, even - odd);
    put(3, far_even + 2.f * far_odd);
    put(4, far_even - 2.f * far_odd);
    put(5, y3);
}

// Works on one strip of tiles after another, each a few tiles side by side. Both directions transform a strip's
// columns first, which are one run of floats, and then its tiles' rows.
class Winograd {
  public:
    static constexpr int kTerms = kInputSide * kInputSide, kTiles = 12, kPixels = kTiles * kOutputSide;
    static_assert(kTiles % kBlockRows == 0);

    static long parts(const LayerArgs& args) {
        return long(round_up(args.height, kOutputSide) / kOutputSide) * across(args);
    }

    explicit Winograd(const LayerArgs& a)
        : args(a), columns(round_up(a.outputs, kBlockColumns)), depth(round_up(a.inputs, kLanes)),
          line((kPixels + 2) * std::max(a.inputs, columns) + kLanes), input_term(kTiles * depth + kBlockColumns),
          output_term(kTiles * columns + kBlockColumns), zeros(line), lines(kInputSide * line),
          inputs(kTerms * input_term), outputs(kTerms * output_term) {}

    void forward(long part) {
        transform_inputs(part);
        for (int term = 0; term < kTerms; ++term)
            product<false>(&outputs[term * output_term], &inputs[term * input_term],
                           args.weights + long(term) * args.inputs * columns, round_up(tiles, kBlockRows), columns,
                           args.inputs, depth, 1);
        write_outputs();
    }

    // Adds to [terms, inputs in whole blocks, columns], from `v_sum`.
    void backward(long part, float* v_weights) {
        transform_inputs(part);
        transform_gradients();
        const int rows = round_up(args.inputs, kBlockRows);
        for (int term = 0; term < kTerms; ++term)
            product<true>(v_weights + long(term) * rows * columns, &inputs[term * input_term],
                          &outputs[term * output_term], rows, columns, tiles, 1, depth);
    }

  private:
    const LayerArgs& args;
    const int columns, depth, line, input_term, output_term;
    AlignedFloats zeros, lines, inputs, outputs;
    int top, left, pixels, tiles;

    static int across(const LayerArgs& args) { return round_up(args.width, kPixels) / kPixels; }

    // Where a row of the strip starts in an image, or -1 beyond the image.
    long start_of(int row, int column, int channels) const {
        return row < 0 || row >= args.height ? -1 : (long(row) * args.width + column) * channels;
    }

    // Transforms an image's columns around the strip to `lines`, with zeros beyond the image.
    template <int kRows, class Transform>
    SPLAT_FN void transform_columns(const float* image, int channels, Transform transform) {
        constexpr int kMargin = (kRows - kOutputSide) / 2;
        const int from = std::max(left - kMargin, 0), to = std::min(left + pixels + kMargin, args.width);
        const int before = (from - (left - kMargin)) * channels, count = (to - from) * channels;
        const float* rows[kRows];
        for (int i = 0; i < kRows; ++i) {
            const long start = start_of(top - kMargin + i, from, channels);
            rows[i] = start < 0 ? zeros.data() : image + start;
        }
        float* const first = &lines[before];
        const long step = line;
        for_each_vector(count, [&](int at, int lanes) SPLAT_LAMBDA {
            transform([&](int i) SPLAT_LAMBDA { return load_first(rows[i] + at, lanes); },
                      [&](int i, Lanes x) SPLAT_LAMBDA { store_first(first + i * step + at, x); });
        });
        for (int i = 0; i < kInputSide; ++i) {
            std::fill_n(&lines[i * line], before, 0.f);
            std::fill(first + i * line + count, &lines[i * line + (tiles * kOutputSide + 2 * kMargin) * channels], 0.f);
        }
    }

    // Transforms each tile's rows from `lines` to [terms, tiles, stride]. A last vector that is not whole spills into
    // the padding, which no result depends on.
    template <class Transform>
    SPLAT_FN void transform_rows(float* terms, long term, int stride, int channels, Transform transform) {
        for (int i = 0; i < kInputSide; ++i) {
            const float* from = &lines[i * line];
            float* to = terms + i * kInputSide * term;
            for (int left_over = tiles; left_over; --left_over, from += kOutputSide * channels, to += stride)
                for (int c = 0; c < channels; c += kLanes)
                    transform([&](int j) SPLAT_LAMBDA { return load_first(from + j * channels + c); },
                              [&](int j, Lanes x) SPLAT_LAMBDA { store_first(to + j * term + c, x); });
        }
    }

    void transform_inputs(long part) {
        top = int(part / across(args)) * kOutputSide, left = int(part % across(args)) * kPixels;
        pixels = std::min(kPixels, args.width - left), tiles = round_up(pixels, kOutputSide) / kOutputSide;
        const auto transform = [](auto get, auto put) SPLAT_LAMBDA { times_b_transposed(get, put); };
        transform_columns<kInputSide>(args.input, args.inputs, transform);
        transform_rows(inputs.data(), input_term, depth, args.inputs, transform);
    }

    void transform_gradients() {
        const auto transform = [](auto get, auto put) SPLAT_LAMBDA { times_a(get, put); };
        transform_columns<kOutputSide>(args.v_sum, args.outputs, transform);
        transform_rows(outputs.data(), output_term, columns, args.outputs, transform);
    }

    void write_outputs() {
        const long channels = args.outputs, term = output_term, step = line;
        for (int i = 0; i < kInputSide; ++i) {
            const float* from = &outputs[i * kInputSide * term];
            float* to = &lines[i * step];
            // Line 1 enters every row of outputs once, so it carries the bias.
            const float* bias = i == 1 ? args.bias : zeros.data();
            for (int left_over = tiles; left_over; --left_over, from += columns, to += kOutputSide * channels) {
                for_each_vector(channels, [&](int c, int lanes) SPLAT_LAMBDA {
                    const Lanes added = load_first(bias + c, lanes);
                    times_a_transposed(
                        [&](int j) SPLAT_LAMBDA { return load_first(from + j * term + c); },
                        [&](int j, Lanes x) SPLAT_LAMBDA { store_first(to + j * channels + c, x + added, lanes); });
                });
            }
        }
        const float* skips[kOutputSide];
        float* rows[kOutputSide];
        for (int i = 0; i < kOutputSide; ++i) {
            const long start = start_of(top + i, left, channels);
            skips[i] = start < 0 || !args.skip ? zeros.data() : args.skip + start;
            rows[i] = start < 0 ? outputs.data() : args.output + start;  // which has been read
        }
        const Lanes floor = args.relu ? 0.f : -HUGE_VALF;
        const float* const first = lines.data();
        for_each_vector(pixels * channels, [&](int at, int lanes) SPLAT_LAMBDA {
            times_a_transposed([&](int i) SPLAT_LAMBDA { return load_first(first + i * step + at); },
                               [&](int i, Lanes x) SPLAT_LAMBDA {
                                   store_first(rows[i] + at, max(floor, x + load_first(skips[i] + at, lanes)), lanes);
                               });
        });
    }
};

}  // namespace splatad
