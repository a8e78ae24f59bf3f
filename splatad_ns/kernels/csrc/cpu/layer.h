// The decoders' float32 layers on the CPU: relu(convolution + bias + skip).
#pragma once

#include "winograd.h"

namespace splatad {

// A 1×1 convolution, on runs of pixels that are short enough to stay in the first-level cache.
class Pointwise {
  public:
    static constexpr int kTerms = 1, kPixels = 96;

    static long parts(const LayerArgs& args) { return (long(args.height) * args.width + kPixels - 1) / kPixels; }

    explicit Pointwise(const LayerArgs& a)
        : args(a), columns(round_up(a.outputs, kBlockColumns)), last_inputs(kPixels * a.inputs + kBlockRows),
          sums(kPixels * columns) {}

    void forward(long part) {
        const float* inputs = start(part);
        product<false>(sums.data(), inputs, args.weights, round_up(pixels, kBlockRows), columns, args.inputs,
                       args.inputs, 1);
        const Lanes floor = args.relu ? 0.f : -HUGE_VALF;
        const long channels = args.outputs, stride = columns, count = pixels;
        for_each_vector(channels, [&](int c, int lanes) SPLAT_LAMBDA {
            const Lanes bias = load_first(args.bias + c, lanes);
            const float *from = &sums[c], *skip = args.skip ? args.skip + first * channels + c : nullptr;
            float* to = args.output + first * channels + c;
            for (long i = 0; i < count; ++i) {
                Lanes sum = load_first(from + i * stride) + bias;
                if (skip) sum = sum + load_first(skip + i * channels, lanes);
                store_first(to + i * channels, max(floor, sum), lanes);
            }
        });
    }

    // Adds to [inputs in whole blocks, columns], from `v_sum`.
    void backward(long part, float* v_weights) {
        const float* inputs = start(part);
        for (int i = 0; i < pixels; ++i)
            for_each_vector(args.outputs, [&](int c, int lanes) SPLAT_LAMBDA {
                store_first(&sums[i * columns + c], load_first(args.v_sum + (first + i) * args.outputs + c, lanes));
            });
        product<true>(v_weights, inputs, sums.data(), round_up(args.inputs, kBlockRows), columns, pixels, 1,
                      args.inputs);
    }

  private:
    const LayerArgs& args;
    const int columns;
    AlignedFloats last_inputs, sums;
    long first;
    int pixels;

    // Returns the run's inputs. Near the image's end, where whole blocks would reach beyond it, they are a copy.
    const float* start(long part) {
        first = part * kPixels;
        const long left_over = long(args.height) * args.width - first;
        pixels = int(std::min<long>(kPixels, left_over));
        const float* inputs = args.input + first * args.inputs;
        if (left_over >= kPixels + kBlockRows) return inputs;
        std::copy_n(inputs, pixels * args.inputs, last_inputs.data());
        return last_inputs.data();
    }
};

// visit(method, slice, part) for each part of the image. A thread takes one slice of neighbouring parts.
template <class Method, class Visit>
void for_each_part(const LayerArgs& args, int threads, Visit visit) {
    std::vector<Method> methods(threads, Method(args));
    const long parts = Method::parts(args);
#pragma omp parallel for num_threads(threads)
    for (int slice = 0; slice < threads; ++slice)
        for (long part = parts * slice / threads; part < parts * (slice + 1) / threads; ++part)
            visit(methods[slice], slice, part);
}

inline void layer_forward(const LayerArgs& args, int threads) {
    const auto forward = [](auto& method, int, long part) { method.forward(part); };
    if (args.side == 1) for_each_part<Pointwise>(args, threads, forward);
    else for_each_part<Winograd>(args, threads, forward);
}

// The gradient before the ReLU, and its sum over the pixels, which is that of the bias.
inline void relu_backward(const LayerArgs& args, int threads) {
    const int channels = args.outputs, stride = round_up(channels, kBlockColumns);
    const long pixels = long(args.height) * args.width;
    AlignedFloats v_biases(threads * stride);
#pragma omp parallel for num_threads(threads)
    for (int slice = 0; slice < threads; ++slice) {
        for (long first = pixels * slice / threads, end = pixels * (slice + 1) / threads; first < end; first += 64) {
            for_each_vector(channels, [&](int c, int lanes) SPLAT_LAMBDA {
                Lanes total = load_first(&v_biases[slice * stride + c]);
                for (long at = first * channels + c; at < std::min(first + 64, end) * channels; at += channels) {
                    Lanes v_sum = load_first(args.v_output + at, lanes);
                    if (args.relu) v_sum = select(load_first(args.output + at, lanes) <= 0.f, 0.f, v_sum);
                    store_first(args.v_sum + at, v_sum, lanes);
                    total = total + v_sum;
                }
                store_first(&v_biases[slice * stride + c], total);
            });
        }
    }
    for (int slice = 0; slice < threads; ++slice)
        for (int c = 0; c < channels; ++c) args.v_bias[c] += v_biases[slice * stride + c];
}

template <class Method>
void weights_backward(const LayerArgs& args, int threads) {
    const int rows = round_up(args.inputs, kBlockRows), columns = round_up(args.outputs, kBlockColumns);
    const long stride = long(Method::kTerms) * rows * columns;
    AlignedFloats sums(threads * stride);
    for_each_part<Method>(args, threads,
                          [&](Method& method, int slice, long part) { method.backward(part, &sums[slice * stride]); });
    for (int slice = 0; slice < threads; ++slice)
        for (long term = 0; term < Method::kTerms; ++term)
            for (int i = 0; i < args.inputs; ++i)
                for (int j = 0; j < args.outputs; ++j)
                    args.v_weights[(term * args.inputs + i) * args.outputs + j] +=
                        sums[slice * stride + (term * rows + i) * columns + j];
}

// The gradient of the input is not found here: it is a forward pass with the filter turned round.
inline void layer_backward(const LayerArgs& args, int threads) {
    relu_backward(args, threads);
    (args.side == 1 ? weights_backward<Pointwise> : weights_backward<Winograd>)(args, threads);
}

}  // namespace splatad
