// Each tile's list of splats, from near to far, on the CPU.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "lanes.h"

#include "../math/camera.h"
#include "../math/lidar.h"

namespace splatad {

struct Entry {
    uint32_t depth;  // a positive float's bits, which sort as the float does
    int splat;
};

// A stable radix sort by depth, a byte at a time. `spare` is as long as `entries`.
inline void sort_by_depth(Entry* entries, Entry* spare, int count) {
    int starts[4][256] = {};
    for (int i = 0; i < count; ++i)
        for (int byte = 0; byte < 4; ++byte) ++starts[byte][entries[i].depth >> 8 * byte & 255];
    for (int byte = 0; byte < 4; ++byte) {
        for (int digit = 0, sum = 0; digit < 256; ++digit) sum += std::exchange(starts[byte][digit], sum);
        for (int i = 0; i < count; ++i) spare[starts[byte][entries[i].depth >> 8 * byte & 255]++] = entries[i];
        std::swap(entries, spare);
    }
}

// Writes args.offsets and returns the lists. Sorting each tile by itself keeps the work in a core's own cache.
template <class Sensor>
std::unique_ptr<int[]> bin(const BinArgs& args, int threads) {
    const Sensor sensor(args.view);
    const int tiles = args.view.rows * args.view.columns;
    struct Pair {
        int tile;
        Entry entry;
    };
    std::vector<std::vector<Pair>> found(threads);
    std::vector<std::vector<int>> places(threads, std::vector<int>(tiles));
    bool out_of_memory = false;  // an exception must not leave a parallel region
#pragma omp parallel for num_threads(threads) reduction(|| : out_of_memory)
    for (int slice = 0; slice < threads; ++slice) {
        const int begin = (long long)args.count * slice / threads, end = (long long)args.count * (slice + 1) / threads;
        try {
            std::vector<Pair> pairs;
            pairs.reserve(3 * size_t(end - begin));
            for (int splat = begin; splat < end; ++splat) {
                const Splat<float> s = load<Splat, Sensor::kFloats>(args.splats, splat);
                if (s.cutoff < 0.f) continue;
                Entry entry{0, splat};
                std::memcpy(&entry.depth, &s.depth, sizeof(float));
                sensor.for_each_tile(s, [&](int tile) { pairs.push_back({tile, entry}); });
            }
            for (const Pair& pair : pairs) ++places[slice][pair.tile];
            found[slice] = std::move(pairs);
        } catch (const std::bad_alloc&) {
            out_of_memory = true;
        }
    }

    long long total = 0, longest = 0;
    for (int tile = 0; tile < tiles; ++tile) {
        args.offsets[tile] = int(total);
        for (std::vector<int>& place : places) total += std::exchange(place[tile], int(total));
        longest = std::max(longest, total - args.offsets[tile]);
    }
    if (out_of_memory || total > std::numeric_limits<int>::max()) throw std::bad_alloc();
    args.offsets[tiles] = int(total);

    const std::unique_ptr<Entry[]> entries(new Entry[total]), spare(new Entry[longest * threads]);
    std::unique_ptr<int[]> lists(new int[total]);
#pragma omp parallel num_threads(threads)
    {
#pragma omp for
        for (int slice = 0; slice < threads; ++slice)
            for (const Pair& pair : found[slice]) entries[places[slice][pair.tile]++] = pair.entry;
#pragma omp for schedule(dynamic, 4)
        for (int tile = 0; tile < tiles; ++tile) {
            const int begin = args.offsets[tile], end = args.offsets[tile + 1];
            sort_by_depth(entries.get() + begin, spare.get() + longest * omp_get_thread_num(), end - begin);
            for (int i = begin; i < end; ++i) lists[i] = entries[i].splat;
        }
    }
    return lists;
}

}  // namespace splatad
