// Each tile's list of splats, from near to far, on the CPU: one sort of the splats by depth, then one pass that deals
// them out to their tiles.
#pragma once

#include <limits>
#include <new>
#include <vector>

#include "sort.h"
#include "tiles.h"

namespace splatad {

// Writes args.offsets and returns the lists.
template <class Sensor>
Integers bin(const BinArgs& args, int threads) {
    const TileFinder<Sensor> finder(args.view);
    const auto depth = [&](int splat) { return load<Splat, Sensor::kFloats>(args.splats, splat).depth; };
    const Buffer<Entry> order = sorted_by(depth, args.count, threads);
    // Near splats cover more tiles than far ones, so a thread takes several slices.
    const int tiles = args.view.rows * args.view.columns, slices = std::min(8 * threads, 1 + args.count / 1024);
    std::vector<std::vector<Entry>> found(slices);
    std::vector<int> places(size_t(slices) * tiles);
    bool out_of_memory = false;  // an exception must not leave a parallel region
#pragma omp parallel for num_threads(threads) schedule(dynamic) reduction(|| : out_of_memory)
    for (int slice = 0; slice < slices; ++slice) {
        const int begin = slice_start(args.count, slice, slices), end = slice_start(args.count, slice + 1, slices);
        try {
            std::vector<Entry> pairs;
            pairs.reserve(3 * size_t(end - begin));
            for (int rank = begin; rank < end;) {
                Splat<float> splats[kSplatsAtOnce];
                int ids[kSplatsAtOnce], count = 0;
                for (; count < kSplatsAtOnce && rank < end; ++rank) {
                    prefetch_row(args.splats, order[std::min(rank + kSplatsAtOnce, end - 1)].index, Sensor::kFloats);
                    splats[count] = load<Splat, Sensor::kFloats>(args.splats, ids[count] = order[rank].index);
                    count += splats[count].cutoff >= 0.f;
                }
                finder.for_each_pair(splats, count,
                                     [&](int k, int tile) { pairs.push_back({uint32_t(tile), ids[k]}); });
            }
            for (const Entry& pair : pairs) ++places[size_t(slice) * tiles + pair.key];
            found[slice] = std::move(pairs);
        } catch (const std::bad_alloc&) {
            out_of_memory = true;
        }
    }

    const long long total = counts_to_places(places, slices, tiles);
    if (out_of_memory || total > std::numeric_limits<int>::max()) throw std::bad_alloc();
    std::copy_n(places.begin(), tiles, args.offsets);
    args.offsets[tiles] = int(total);
    Integers lists{uninitialised<int>(total), size_t(total)};
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int slice = 0; slice < slices; ++slice)
        for (const Entry& pair : found[slice]) lists.values[places[size_t(slice) * tiles + pair.key]++] = pair.index;
    return lists;
}

}  // namespace splatad
