// The `Pixels` of math/pixels.h on a GPU.
#pragma once

#include "warp.cuh"

namespace splatad {

using Real = float;
using Condition = bool;
using Index = unsigned;

constexpr int kWideBytes = 16;

SPLAT_FN unsigned to_bits(float x) { return __float_as_uint(x); }
SPLAT_FN float from_bits(unsigned word) { return __uint_as_float(word); }
SPLAT_FN float lane_of(float x, int /*lane*/) { return x; }

template <class Value>
SPLAT_FN float look_up(const Value* table, unsigned place) {
    return table[place];
}

SPLAT_FN void mark(bool* table, unsigned place, bool marked) {
    if (marked && !table[place]) table[place] = true;
}

struct Pixels {
    int height, width, row, column;

    SPLAT_FN long long place(int plane = 0) const { return ((long long)plane * height + row) * width + column; }
    SPLAT_FN int last_column() const { return column; }
    SPLAT_FN float columns() const { return float(column); }
    SPLAT_FN float get(const float* planes, int plane = 0) const { return planes[place(plane)]; }
    SPLAT_FN void set(float* planes, float x, int plane = 0) const { planes[place(plane)] = x; }

    SPLAT_FN float get_beside(const float* planes, int down, int right, int plane = 0) const {
        const auto within = [](int at, int size) { return at < 0 ? 0 : at < size ? at : size - 1; };
        return Pixels{height, width, within(row + down, height), within(column + right, width)}.get(planes, plane);
    }

    template <int kCount>
    SPLAT_FN void get_channels(float* values, const float* image, long long stride) const {
        SPLAT_UNROLL
        for (int i = 0; i < kCount; ++i) values[i] = image[place() * stride + i];
    }

    template <int kCount>
    SPLAT_FN void set_channels(float* image, const float* values) const {
        SPLAT_UNROLL
        for (int i = 0; i < kCount; ++i) image[place() * kCount + i] = values[i];
    }

    template <class Visit>
    SPLAT_FN void one_by_one(Visit visit) const {
        visit(place(), 0);
    }
};

}  // namespace splatad

#define SPLAT_PIXEL_KERNEL(name, Args)                                                                        \
    extern "C" __global__ void __launch_bounds__(kBlock) name(const Args args) {                              \
        const unsigned item = blockIdx.x * kBlock + threadIdx.x, row = item / args.width;                     \
        if (row < args.height) pixel::name(args, Pixels{args.height, args.width, int(row), int(item % args.width)}); \
    }
