// Culling on the CPU, a Gaussian to a lane.
#pragma once

#include <numeric>
#include <vector>

#include "batch.h"
#include "memory.h"

#include "../math/cull.h"

namespace splatad {

// A bit for each of `count` rows that is finite. Nearly always all are, which one pass over them shows.
SPLAT_FN uint64_t finite_rows(const float* rows, int count, int channels) {
    const long long floats = (long long)count * channels;
    Lanes sum = 0.f;
    for (long long at = 0; at < floats; at += kLanes)
        sum = sum + 0.f * load_first(rows + at, int(std::min<long long>(kLanes, floats - at)));
    if (bits(sum == 0.f) == kAllLanes) return kAllLanes >> (kLanes - count);
    uint64_t finite = 0;
    for (int row = 0; row < count; ++row)
        finite |= uint64_t(all_finite(rows + (long long)row * channels, channels)) << row;
    return finite;
}

// Returns the pairs of a Gaussian and a turn that are drawn, in rising order.
template <class Sensor>
Integers cull(const CullArgs& args, int threads) {
    const Sensor sensor(args.view);
    const int count = args.gaussians.count, chunks = (count + kChunk - 1) / kChunk;
    struct Turns {
        uint16_t lanes[Sensor::kTurns];
    };
    const Buffer<Turns> found = uninitialised<Turns>(size_t(chunks) * kChunk / kLanes);
    std::vector<size_t> starts(chunks + 1);
#pragma omp parallel num_threads(threads)
    {
        Batch batch;
#pragma omp for schedule(dynamic, 16)
        for (int chunk = 0; chunk < chunks; ++chunk) {
            if (misses_chunk(sensor, args, chunk)) continue;
            for (int first = chunk * kChunk; first < std::min(count, (chunk + 1) * kChunk); first += kLanes) {
                const int lanes = std::min(kLanes, count - first);
                batch.load(args.gaussians, [&](int lane) { return first + std::min(lane, lanes - 1); });
                Mask seen[Sensor::kTurns];
                find_turns(sensor, batch.gaussians, batch.bodies, args.gaussians.raw, seen);
                const float* features = args.features + (long long)first * args.channels;
                const bool some = std::any_of(seen, seen + Sensor::kTurns, [](Mask turn) { return any(turn); });
                const uint64_t usable = some ? finite_rows(features, lanes, args.channels) : 0;
                for (int turn = 0; turn < Sensor::kTurns; ++turn)
                    starts[chunk + 1] +=
                        __builtin_popcount(found[first / kLanes].lanes[turn] = bits(seen[turn]) & usable);
            }
        }
    }

    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    Integers ids{uninitialised<int>(2 * starts.back()), 2 * starts.back()};
#pragma omp parallel for num_threads(threads) schedule(static, 64)
    for (int chunk = 0; chunk < chunks; ++chunk) {
        for (size_t id = chunk * kChunk, at = starts[chunk]; at < starts[chunk + 1]; ++id) {
            // A pair that is not drawn is overwritten by the next, which saves a branch that is hard to predict.
            for (int turn = 0; turn < Sensor::kTurns && at < starts[chunk + 1]; ++turn) {
                ids.values[2 * at] = int(id), ids.values[2 * at + 1] = turn;
                at += found[id / kLanes].lanes[turn] >> id % kLanes & 1;
            }
        }
    }
    return ids;
}

}  // namespace splatad
