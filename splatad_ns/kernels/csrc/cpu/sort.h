// Stable sorts by a float, for splats and for rays.
#pragma once

#include <vector>

#include "../arguments.h"
#include "memory.h"
#include "rows.h"

namespace splatad {

struct Entry {
    uint32_t key;
    int index;
};

SPLAT_FN int slice_start(int count, int slice, int slices) { return int((long long)count * slice / slices); }

// Turns the counts of [slice][key] into the places where each slice's entries go when sorted by key. Returns the total.
inline long long counts_to_places(std::vector<int>& counts, int slices, int keys) {
    long long total = 0;
    for (int key = 0; key < keys; ++key)
        for (int slice = 0; slice < slices; ++slice)
            total += std::exchange(counts[size_t(slice) * keys + key], int(total));
    return total;
}

// The indices from 0 to `count` in the order of key(index): a radix sort on the bits, flipped to order as floats do.
template <class Key>
Buffer<Entry> sorted_by(Key key, int count, int threads) {
    constexpr int kBits = 11, kDigits = 1 << kBits;
    Buffer<Entry> entries = uninitialised<Entry>(count), sorted = uninitialised<Entry>(count);
#pragma omp parallel for num_threads(threads)
    for (int index = 0; index < count; ++index) {
        const int32_t bits = __builtin_bit_cast(int32_t, key(index));
        entries[index] = {uint32_t(bits ^ (bits >> 31 | INT32_MIN)), index};
    }
    for (int shift = 0; shift < 32; shift += kBits, entries.swap(sorted)) {
        std::vector<int> places(threads * kDigits);
        const auto for_each_entry = [&](auto visit) {
#pragma omp parallel for num_threads(threads) firstprivate(visit, shift)
            for (int slice = 0; slice < threads; ++slice) {
                int* const place = &places[slice * kDigits];
                const Entry* const end = entries.get() + slice_start(count, slice + 1, threads);
                for (const Entry* entry = entries.get() + slice_start(count, slice, threads); entry < end; ++entry)
                    visit(*entry, place[entry->key >> shift & (kDigits - 1)]++);
            }
        };
        for_each_entry([](Entry, int) {});
        counts_to_places(places, threads, kDigits);
        for_each_entry([to = sorted.get()](Entry entry, int place) { to[place] = entry; });
    }
    return entries;
}

// In a short group, each key's place is the number of those that go before it. A NaN counts as the least.
inline void rank_group(const SortArgs& args, int first) {
    for (int at = 0; at < args.group; at += kLanes) {
        const Lanes keys = max(load_first(args.keys + first + at), -HUGE_VALF);
        Lanes indices, places = 0.f;
        for (int lane = 0; lane < kLanes; ++lane) indices.v[lane] = at + lane;
        for (int other = 0; other < args.group; ++other) {
            const float key = max(args.keys[first + other], -HUGE_VALF);
            places = select((keys > key) | ((keys == key) & (indices > float(other))), places + 1.f, places);
        }
        for (int lane = 0; lane < kLanes; ++lane) args.order[first + int(places.v[lane])] = first + at + lane;
    }
}

inline void sort_groups(const SortArgs& args, int threads) {
    if (args.group <= 64 && args.group % kLanes == 0) {
#pragma omp parallel for num_threads(threads)
        for (int first = 0; first < args.count; first += args.group) rank_group(args, first);
        return;
    }
    for (int first = 0; first < args.count; first += args.group) {
        const Buffer<Entry> order = sorted_by([&](int index) { return args.keys[first + index]; }, args.group, threads);
        for (int i = 0; i < args.group; ++i) args.order[first + i] = first + order[i].index;
    }
}

}  // namespace splatad
