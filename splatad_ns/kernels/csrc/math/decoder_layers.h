// What surrounds the decoders' convolutions, in float32 or bfloat16: their input, and each layer's bias, skip and ReLU.
#pragma once

#include "pixels.h"

namespace splatad::pixel {

constexpr int kRun = 8;

SPLAT_FN float widened(float value) { return value; }
SPLAT_FN float widened(short half) { return from_bits(unsigned(half) << 16); }
SPLAT_FN void narrow(float value, float& to) { to = value; }

// To the nearest, and to the even one on a tie. The carry would turn some NaNs into zeros.
SPLAT_FN void narrow(float value, short& to) {
    const unsigned word = to_bits(value);
    to = value == value ? short((word + 0x7fffu + (word >> 16 & 1u)) >> 16) : short(0x7fc0);
}

// A GPU moves a whole run 16 bytes at a time, so it must start on a multiple of that.
template <class Value>
struct alignas(kWideBytes) Run {
    Value values[kRun];
};

template <class Value>
SPLAT_FN void load_run(float (&to)[kRun], const Value* from, int count) {
    Run<Value> run{};
    if (count == kRun) run = *reinterpret_cast<const Run<Value>*>(from);
    SPLAT_UNROLL
    for (int i = 0; i < kRun; ++i) to[i] = widened(count < kRun && i < count ? from[i] : run.values[i]);
}

template <class Value>
SPLAT_FN void store_run(Value* to, const float (&from)[kRun], int count, bool whole) {
    Run<Value> run;
    SPLAT_UNROLL
    for (int i = 0; i < kRun; ++i) narrow(from[i], run.values[i]);
    if (whole) return void(*reinterpret_cast<Run<Value>*>(to) = run);
    SPLAT_UNROLL
    for (int i = 0; i < kRun; ++i)
        if (i < count) to[i] = run.values[i];
}

template <class Value>
SPLAT_FN void join(Value* to, const float* features, int channels, const Vec3<float>& direction) {
    const int total = channels + 3;
    for (int first = 0; first < total; first += kRun) {
        float run[kRun];
        SPLAT_UNROLL
        for (int i = 0; i < kRun; ++i) {
            const int axis = first + i - channels;
            run[i] = axis < 0 ? features[first + i] : axis == 0 ? direction.x : axis == 1 ? direction.y : direction.z;
        }
        store_run(to + first, run, total - first, total % kRun == 0);
    }
}

SPLAT_FN Vec3<Real> direction_of(const PixelRays& rays, const float* rotation, const Pixels& pixels) {
    return normalised(uniform(load<Mat3>(rotation, 0)) * ray_of(rays, pixels));
}

// A pixel's features, then its direction in the world.
SPLAT_FN void decoder_inputs(const DecoderInputsArgs& args, const Pixels& pixels) {
    const Vec3<Real> all = direction_of(args.rays, args.rotation, pixels);
    pixels.one_by_one([&](long long place, int lane) {
        const Vec3<float> direction{lane_of(all.x, lane), lane_of(all.y, lane), lane_of(all.z, lane)};
        const float* features = args.features + place * args.features_stride;
        if (args.inputs) join(args.inputs + place * (args.channels + 3), features, args.channels, direction);
        else join(args.half_inputs + place * (args.channels + 3), features, args.channels, direction);
    });
}

template <class Value>
SPLAT_FN void finish_run(const FinishLayerArgs& args, long long run) {
    const long long first = run * kRun, left_over = (long long)args.pixels * args.channels - first;
    const int count = left_over < kRun ? int(left_over) : kRun;
    float sums[kRun], skip[kRun] = {};
    load_run(sums, reinterpret_cast<const Value*>(args.sums) + first, count);
    if (args.skip) load_run(skip, reinterpret_cast<const Value*>(args.skip) + first, count);
    int channel = unsigned(run) % args.channels * kRun % args.channels;
    SPLAT_UNROLL
    for (int i = 0; i < kRun; ++i, channel = channel + 1 < args.channels ? channel + 1 : 0) {
        const float sum = sums[i] + args.bias[channel] + skip[i];
        sums[i] = args.relu ? max(0.f, sum) : sum;
    }
    store_run(reinterpret_cast<Value*>(args.output) + first, sums, count, count == kRun);
}

// relu(sums + bias + skip)
SPLAT_FN void finish_layer(const FinishLayerArgs& args, const Pixels& runs) {
    runs.one_by_one([&](long long run, int) {
        if (args.halves == 1) finish_run<short>(args, run);
        else finish_run<float>(args, run);
    });
}

// Adds the products of a run with as many rows of a matrix as there are sums.
template <int kRows>
SPLAT_FN void add_products(float (&sums)[kRows], const float* matrix, int stride, const float (&run)[kRun]) {
    SPLAT_UNROLL
    for (int row = 0; row < kRows; ++row) {
        float weights[kRun];
        load_run(weights, matrix + row * stride, kRun);
        SPLAT_UNROLL
        for (int i = 0; i < kRun; ++i) sums[row] += weights[i] * run[i];
    }
}

SPLAT_FN void finish_block_at(const FinishBlockArgs& args, long long place) {
    constexpr int kHeadOutputs = 6;
    const short* skips = args.skip + place * args.skip_channels;
    float heads[kHeadOutputs] = {};
    for (int first = 0; first < args.channels; first += kRun) {
        float sums[kRun], skip[kRun];
        load_run(sums, args.sums + place * args.channels + first, kRun);
        for (int from = 0; args.projection && from < args.skip_channels; from += kRun) {
            load_run(skip, skips + from, kRun);
            add_products(sums, args.projection + first * args.skip_channels + from, args.skip_channels, skip);
        }
        if (!args.projection) load_run(skip, skips + first, kRun);
        SPLAT_UNROLL
        for (int i = 0; i < kRun; ++i) {
            const float added = args.projection ? args.projection_bias[first + i] : skip[i];
            sums[i] = max(0.f, sums[i] + args.bias[first + i] + added);
        }
        if (args.head) add_products(heads, args.head + first, args.channels, sums);
        else store_run(args.output + place * args.channels + first, sums, kRun, true);
    }
    if (!args.head) return;
    SPLAT_UNROLL
    for (int i = 0; i < kHeadOutputs; ++i) args.head_output[place * kHeadOutputs + i] = heads[i] + args.head_bias[i];
}

// head(relu(sums + bias + projection(skip))), for the 1×1 layers `projection` and `head`. Either may be left out.
SPLAT_FN void finish_block(const FinishBlockArgs& args, const Pixels& pixels) {
    pixels.one_by_one([&](long long place, int) { finish_block_at(args, place); });
}

}  // namespace splatad::pixel
