// The `Pixels` of math/pixels.h on the CPU.
#pragma once

#include "rows.h"
#include "words.h"

namespace splatad {

using Real = Lanes;
using Condition = Mask;
using Index = Words;

constexpr int kWideBytes = 4;  // a CPU's vectors need no alignment

SPLAT_FN unsigned to_bits(float x) { return __builtin_bit_cast(unsigned, x); }
SPLAT_FN float from_bits(unsigned word) { return __builtin_bit_cast(float, word); }
SPLAT_FN float lane_of(const Real& x, int lane) { return x.v[lane]; }

template <class Value>
SPLAT_FN Real look_up(const Value* table, Index places) {
    Real found;
    SPLAT_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) found.v[lane] = table[places[lane]];
    return found;
}

// Threads may mark one place at the same time.
SPLAT_FN void mark(bool* table, Index places, Condition marked) {
    for (uint64_t todo = bits(marked); todo;) {
        const uint32_t place = places[__builtin_ctzll(todo)];
        if (!__atomic_load_n(table + place, __ATOMIC_RELAXED)) __atomic_store_n(table + place, true, __ATOMIC_RELAXED);
        todo &= ~bits(places == place);
    }
}

// At the end of a row, the lanes beyond `count` read zeros or the last pixel, and write nothing.
struct Pixels {
    int height, width, row, column, count;

    SPLAT_FN long long place(int plane = 0) const { return ((long long)plane * height + row) * width + column; }
    SPLAT_FN int last_column() const { return column + count - 1; }

    SPLAT_FN Real columns() const {
        Real offsets;
        SPLAT_UNROLL
        for (int lane = 0; lane < kLanes; ++lane) offsets.v[lane] = lane;
        return min(offsets + float(column), float(width - 1));
    }

    SPLAT_FN Real get(const float* planes, int plane = 0) const { return load_first(planes + place(plane), count); }
    SPLAT_FN void set(float* planes, Real x, int plane = 0) const { store_first(planes + place(plane), x, count); }

    // So many pixels down and to the right, or the nearest within the image.
    SPLAT_FN Real get_beside(const float* planes, int down, int right, int plane = 0) const {
        const float* line = planes + ((long long)plane * height + std::clamp(row + down, 0, height - 1)) * width;
        if (column + right >= 0 && column + right + kLanes <= width) return load_first(line + column + right);
        return look_up(line, to_word(clamp(columns() + float(right), 0.f, float(width - 1))));
    }

    template <int kCount>
    SPLAT_FN void get_channels(Real* values, const float* image, long long stride) const {
        const float* first = image + place() * stride;
        load_rows<kCount>(values, [&](int lane) SPLAT_LAMBDA { return first + std::min(lane, count - 1) * stride; });
    }

    template <int kCount>
    SPLAT_FN void set_channels(float* image, const Real* values) const {
        float* first = image + place() * kCount;
        const auto row_of = [&](int lane) SPLAT_LAMBDA { return lane < count ? first + lane * kCount : nullptr; };
        store_rows<kCount>(values, row_of);
    }

    // visit(place, lane) for each pixel by itself.
    template <class Visit>
    SPLAT_FN void one_by_one(Visit visit) const {
        for (int lane = 0; lane < count; ++lane) visit(place() + lane, lane);
    }
};

template <class Args, class Kernel>
void for_all_pixels(const Args& args, int threads, Kernel kernel) {
    constexpr int kRun = 64 * kLanes;
    const long long across = (args.width + kRun - 1) / kRun, runs = across * args.height;
#pragma omp parallel for num_threads(threads) schedule(dynamic, 16) if (runs > 16)
    for (long long run = 0; run < runs; ++run) {
        const int row = int(run / across), left = int(run % across) * kRun;
        const int right = std::min(args.width - left, kRun) + left;
        for (int column = left; column < right; column += kLanes)
            kernel(args, Pixels{args.height, args.width, row, column, std::min(kLanes, right - column)});
    }
}

}  // namespace splatad

// For module.cpp, which has `module` and `define`.
#define SPLAT_PIXEL_KERNEL(name, Args)                                                                       \
    define(module, #name, +[](const Args& args, int threads) {                                               \
        for_all_pixels(args, threads, [](const Args& a, const Pixels& p) SPLAT_LAMBDA { pixel::name(a, p); }); \
    });
