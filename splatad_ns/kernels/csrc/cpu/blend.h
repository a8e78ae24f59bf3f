// Blending on the CPU, a ray to a lane. A tile is cut into packets of one vector each, and a splat visits only
// the packets that its ellipse touches.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "lanes.h"

#include "../math/blend.h"

namespace splatad {

constexpr int kPackets = kTileRays / kLanes;

// The bounds of a tile's packets, a packet to a lane.
struct PacketBounds {
    Box<Lanes> boxes[kPackets / kLanes];
    Lanes stops[kPackets / kLanes];  // where each packet's last ray ends
    int last_stop = 0;

    void set(int packet, const Walk<Lanes>& walk) {
        Ray<float> low = get_lane(walk.ray, 0), high = low;
        float stop = 0.f;
        for (int lane = 0; lane < kLanes; ++lane) {
            for (int i = 0; i < kFields<Ray>; ++i) {
                fields(low)[i] = min(fields(low)[i], float(fields(walk.ray)[i].v[lane]));
                fields(high)[i] = max(fields(high)[i], float(fields(walk.ray)[i].v[lane]));
            }
            stop = max(stop, float(walk.stop.v[lane]));
        }
        set_lane(boxes[packet / kLanes], packet % kLanes, box_between(low, high));
        stops[packet / kLanes].v[packet % kLanes] = stop;
        last_stop = std::max(last_stop, int(stop));
    }

    // A bit for each packet that the splat at `place` reaches.
    template <class Sensor>
    SPLAT_FN uint64_t reached(const Splat<float>& s, float place) const {
        uint64_t packets = 0;
        SPLAT_UNROLL
        for (int i = 0; i < kPackets / kLanes; ++i)
            packets |= bits(touches<Sensor::kLidar>(s, boxes[i]) & (stops[i] > place)) << i * kLanes;
        return packets;
    }
};

// A tile's splats and their features. Both lie all over memory, so they are asked for ahead of use.
template <class Sensor, int kChannels>
struct List {
    const BlendArgs& args;
    const int* members;
    const int length;

    List(const BlendArgs& a, int tile)
        : args(a), members(a.lists + a.offsets[tile]), length(a.offsets[tile + 1] - a.offsets[tile]) {}

    SPLAT_FN const float* features_of(long long splat) const {
        return args.features + (long long)args.ids[2 * splat] * args.channels;
    }

    SPLAT_FN Splat<float> splat(int place, int direction) const {
        const long long later = members[std::clamp(place + 12 * direction, 0, length - 1)];
        __builtin_prefetch(args.splats + later * Sensor::kFloats);
        __builtin_prefetch(args.splats + later * Sensor::kFloats + 9);
        __builtin_prefetch(args.ids + 2 * later);
        __builtin_prefetch(features_of(members[std::clamp(place + 6 * direction, 0, length - 1)]));
        return load<Splat, Sensor::kFloats>(args.splats, members[place]);
    }

    SPLAT_FN void features(int place, float (&padded)[kChannels]) const {
        const float* row = features_of(members[place]);
        if (args.channels == kChannels) return void(std::memcpy(padded, row, sizeof(padded)));
        SPLAT_UNROLL
        for (int c = 0; c < kChannels; ++c) padded[c] = c < args.channels ? row[c] : 0.f;
    }
};

template <class Sensor, int kChannels>
void blend_tile(const Sensor& sensor, const BlendArgs& args, int tile) {
    Walk<Lanes> walks[kPackets];
    Lanes blended[kPackets][kChannels] = {};
    PacketBounds bounds;
    int ray_ids[kTileRays];
    for (int slot = 0; slot < kTileRays; ++slot) {
        Walk<float> walk;
        ray_ids[slot] = start_walk(sensor, args, tile, slot, walk);
        set_lane(walks[slot / kLanes], slot % kLanes, walk);
    }
    uint64_t open = 0;
    for (int packet = 0; packet < kPackets; ++packet) {
        bounds.set(packet, walks[packet]);
        open |= uint64_t(bits(walks[packet].stop > 0.f) != 0) << packet;
    }

    const List<Sensor, kChannels> list(args, tile);
    for (int place = 0; place < list.length && open; ++place) {
        const Splat<float> s = list.splat(place, +1);
        uint64_t packets = bounds.reached<Sensor>(s, place) & open;
        if (!packets) continue;
        float features[kChannels];
        list.features(place, features);
        for (; packets; packets &= packets - 1) {
            const int packet = __builtin_ctzll(packets);
            const Lanes weight = blend<Sensor>(s, float(place), walks[packet]);
            SPLAT_UNROLL
            for (int c = 0; c < kChannels; ++c) blended[packet][c] = blended[packet][c] + weight * features[c];
            open &= ~(uint64_t(bits(walks[packet].stop > float(place)) == 0) << packet);
        }
    }

    for (int slot = 0; slot < kTileRays; ++slot) {
        const long long id = ray_ids[slot];
        if (id < 0) continue;
        const int packet = slot / kLanes, lane = slot % kLanes;
        for (int c = 0; c < args.channels; ++c) args.blended[id * args.channels + c] = blended[packet][c].v[lane];
        store<Sums>(args.sums, id, get_lane(walks[packet].sums, lane));
        args.stops[id] = walks[packet].stop.v[lane];
    }
}

template <class Sensor, int kChannels>
void blend_forward(const BlendArgs& args, int threads) {
    const Sensor sensor(args.view);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int tile = 0; tile < args.view.rows * args.view.columns; ++tile)
        blend_tile<Sensor, kChannels>(sensor, args, tile);
}

// What one tile adds to the gradient of one splat.
template <int kChannels>
struct Share {
    Splat<float> v_splat;
    float v_features[(kChannels + 7) / 8 * 8];
};

// Fills `shares`, and `owners` with the splat of each. Returns how many there are.
template <class Sensor, int kChannels>
int blend_tile_backward(const Sensor& sensor, const BlendArgs& args, int tile, Share<kChannels>* shares, int* owners) {
    WalkBack<Lanes> walks[kPackets];
    Lanes v_blended[kPackets][kChannels] = {};
    PacketBounds bounds;
    for (int slot = 0; slot < kTileRays; ++slot) {
        WalkBack<float> back;
        const long long id = start_walk_back(sensor, args, tile, slot, back);
        set_lane(walks[slot / kLanes], slot % kLanes, back);
        for (int c = 0; c < args.channels && id >= 0; ++c)
            v_blended[slot / kLanes][c].v[slot % kLanes] = args.v_blended[id * args.channels + c];
    }
    for (int packet = 0; packet < kPackets; ++packet) bounds.set(packet, walks[packet].walk);

    const List<Sensor, kChannels> list(args, tile);
    int count = 0;
    for (int place = std::min(bounds.last_stop, list.length) - 1; place >= 0; --place) {
        const Splat<float> s = list.splat(place, -1);
        const uint64_t reached = bounds.reached<Sensor>(s, place);
        if (!reached) continue;
        float features[kChannels];
        list.features(place, features);
        Splat<Lanes> v_splat{};
        Lanes v_features[(kChannels + 7) / 8 * 8] = {};
        for (uint64_t packets = reached; packets; packets &= packets - 1) {
            const int packet = __builtin_ctzll(packets);
            Lanes halves[2] = {0.f, 0.f};  // two chains hide each other's latency
            SPLAT_UNROLL
            for (int c = 0; c < kChannels; ++c) halves[c % 2] = halves[c % 2] + v_blended[packet][c] * features[c];
            const Lanes weight = blend_vjp<Sensor>(s, float(place), halves[0] + halves[1], walks[packet], v_splat);
            SPLAT_UNROLL
            for (int c = 0; c < kChannels; ++c) v_features[c] = v_features[c] + weight * v_blended[packet][c];
        }
        SPLAT_UNROLL
        for (int i = 0; i < kFields<Splat>; i += 8) store_sums(fields(v_splat) + i, fields(shares[count].v_splat) + i);
        SPLAT_UNROLL
        for (int c = 0; c < kChannels; c += 8) store_sums(v_features + c, shares[count].v_features + c);
        owners[count++] = list.members[place];
    }
    return count;
}

// Tiles write their shares apart, a wave of tiles at a time; then each thread adds up those of its own Gaussians,
// in tile order. That needs no atomics, and gives the same sums whatever the number of threads.
template <class Sensor, int kChannels>
void blend_backward(const BlendArgs& args, int threads) {
    const Sensor sensor(args.view);
    const int tiles = args.view.rows * args.view.columns;
    const int* offsets = args.offsets;
    int capacity = std::min(offsets[tiles], 32768 * threads);
    for (int tile = 0; tile < tiles; ++tile) capacity = std::max(capacity, offsets[tile + 1] - offsets[tile]);
    const std::unique_ptr<Share<kChannels>[]> shares(new Share<kChannels>[capacity]);
    const std::unique_ptr<int[]> owners(new int[capacity]), counts(new int[tiles]);

#pragma omp parallel num_threads(threads)
    for (int first = 0, last = 0; first < tiles; first = last) {
        while (last < tiles && offsets[last + 1] - offsets[first] <= capacity) ++last;
#pragma omp for schedule(dynamic)
        for (int tile = first; tile < last; ++tile) {
            const int at = offsets[tile] - offsets[first];
            counts[tile] =
                blend_tile_backward<Sensor, kChannels>(sensor, args, tile, shares.get() + at, owners.get() + at);
        }
        const unsigned me = omp_get_thread_num(), team = omp_get_num_threads();
        for (int tile = first; tile < last; ++tile) {
            for (int at = offsets[tile] - offsets[first], end = at + counts[tile]; at < end; ++at) {
                const long long splat = owners[at], gaussian = args.ids[2 * splat];
                if (unsigned(gaussian) / 1024 % team != me) continue;
                float* __restrict v_splat = args.v_splats + splat * Sensor::kFloats;
                float* __restrict v_features = args.v_features + gaussian * args.channels;
                for (int i = 0; i < Sensor::kFloats; ++i) v_splat[i] += fields(shares[at].v_splat)[i];
                for (int c = 0; c < args.channels; ++c) v_features[c] += shares[at].v_features[c];
            }
        }
#pragma omp barrier
    }
}

}  // namespace splatad
