// Blending's gradients on the CPU, a ray to a lane. A splat goes through all its packets with its sums in registers.
#pragma once

#include <omp.h>

#include "page.h"

namespace splatad {

template <int kChannels>
struct PacketBack {
    WalkBack<Lanes> back;
    Lanes v_blended[kChannels];
    Box<float> box;
    int stop;  // of its last ray

    template <class Sensor>
    SPLAT_FN void start(const Sensor& sensor, const BlendArgs& args, int tile, int first_slot) {
        static constexpr float kNothing[kChannels] = {};
        WalkBack<float> walks[kLanes];
        const float* rows[kLanes];
        for (int lane = 0; lane < kLanes; ++lane) {
            const long long id = start_walk_back(sensor, args, tile, first_slot + lane, walks[lane]);
            rows[lane] = id < 0 ? kNothing : args.v_blended + id * args.channels;
        }
        back = gather(walks);
        load_rows<kChannels>(v_blended, [&](int lane) { return rows[lane]; }, args.channels);
        box = packet_box(back.walk.ray);
        stop = int(lane_max(back.walk.stop));
    }
};

// What one tile adds to the gradients of one splat and, after those, of its features.
template <class Sensor, int kChannels>
struct alignas(sizeof(Lanes)) Share {
    static constexpr int kUsed = Sensor::kGradients + kChannels;
    float values[kUsed];
};

struct Owner {
    int splat, gaussian;
};

// `reached` has each packet's bit for each splat of the page.
template <class Sensor, int kChannels>
SPLAT_FN void find_share(const Page<Sensor, kChannels>& page, int k, PacketBack<kChannels>* packets, int count,
                         const uint64_t* reached, Share<Sensor, kChannels>& share) {
    const Splat<float> s = page.splat(k);
    Splat<Lanes> v_splat = broadcast(Splat<float>{});
    Lanes weights[kMaxPackets];  // at first, the alphas
    PacketBack<kChannels>* met[kMaxPackets];
    int meetings = 0;
    for (int first = 0; first < count; first += 64) {
        uint64_t todo = 0;
        for (int i = first; i < std::min(count, first + 64); ++i) todo |= (reached[i] >> k & 1) << (i - first);
        for_each_bit(todo, [&](int i) SPLAT_LAMBDA {
            weights[meetings] = alpha_at<Sensor>(s, packets[first + i].back.walk.ray);
            met[meetings++] = packets + first + i;
        });
    }
    for (int i = 0; i < meetings; ++i) {
        Lanes halves[2] = {0.f, 0.f};  // two chains hide each other's latency
        SPLAT_UNROLL
        for (int c = 0; c < kChannels; ++c) halves[c % 2] = halves[c % 2] + met[i]->v_blended[c] * page.features[k][c];
        weights[i] =
            blend_vjp<Sensor>(s, float(page.start + k), weights[i], halves[0] + halves[1], met[i]->back, v_splat);
    }
    // In a loop of its own, since the registers do not hold both sets of sums.
    Lanes v_features[kChannels];
    SPLAT_UNROLL
    for (int c = 0; c < kChannels; ++c) v_features[c] = 0.f;
    for (int i = 0; i < meetings; ++i) {
        SPLAT_UNROLL
        for (int c = 0; c < kChannels; ++c) v_features[c] = v_features[c] + weights[i] * met[i]->v_blended[c];
    }
    const auto vector = [&](int i) SPLAT_LAMBDA {
        return i < Sensor::kGradients ? fields(v_splat)[i] : i < share.kUsed ? v_features[i - Sensor::kGradients] : 0.f;
    };
    SPLAT_UNROLL
    for (int i = 0; i < share.kUsed; i += kLanes)
        store_first(reinterpret_cast<float*>(&share) + i, lane_sums(vector, i));
}

// Fills `shares` and their `owners`, and returns how many there are.
template <class Sensor, int kChannels>
int blend_tile_backward(const Sensor& sensor, const BlendArgs& args, int tile, Share<Sensor, kChannels>* shares,
                        Owner* owners) {
    PacketBack<kChannels> packets[kMaxPackets];
    Page<Sensor, kChannels> page(args, tile);
    const int count = args.view.tile_rays / kLanes;
    int last_stop = 0, found = 0;
    for (int i = 0; i < count; ++i) {
        packets[i].start(sensor, args, tile, i * kLanes);
        last_stop = std::max(last_stop, std::min(packets[i].stop, page.length));
    }
    for (int pages = (last_stop + page.kLength - 1) / page.kLength; pages > 0; --pages) {
        page.turn_to((pages - 1) * page.kLength);
        uint64_t reached[kMaxPackets], todo = 0;
        for (int i = 0; i < count; ++i) todo |= reached[i] = page.reaching(packets[i].box, packets[i].stop);
        for (int k = page.count - 1; k >= 0; --k) {
            page.look_ahead(k, -1);
            if (!(todo >> k & 1)) continue;
            find_share(page, k, packets, count, reached, shares[found]);
            owners[found++] = {page.member(k), page.gaussian(k)};
        }
    }
    return found;
}

SPLAT_FN void add_floats(float* to, const float* from, int count) {
    for (int at = 0; at < count; at += kLanes) {
        const int lanes = std::min(kLanes, count - at);
        store_first(to + at, load_first(to + at, lanes) + load_first(from + at, lanes), lanes);
    }
}

// Adds up the shares whose Gaussians belong to this thread, a few hundred at a time: first finding them and asking
// for their memory, then adding.
template <class Sensor, int kChannels>
void add_own_shares(const BlendArgs& args, const Share<Sensor, kChannels>* shares, const Owner* owners, int count) {
    constexpr int kAtOnce = 128;
    const unsigned me = omp_get_thread_num(), team = omp_get_num_threads();
    for (int first = 0; first < count; first += kAtOnce) {
        int own[kAtOnce], found = 0;
        for (int at = first; at < std::min(count, first + kAtOnce); ++at) {
            own[found] = at;
            found += unsigned(owners[at].gaussian) / 1024 % team == me;
        }
        for (int i = 0; i < found; ++i) {
            prefetch_row(args.v_splats, owners[own[i]].splat, Sensor::kFloats);
            prefetch_row(args.v_features, owners[own[i]].gaussian, args.channels);
        }
        for (int i = 0; i < found; ++i) {
            const auto [splat, gaussian] = owners[own[i]];
            const float* values = shares[own[i]].values;
            add_floats(args.v_splats + (long long)splat * Sensor::kFloats, values, Sensor::kGradients);
            add_floats(args.v_features + (long long)gaussian * args.channels, values + Sensor::kGradients,
                       args.channels);
        }
    }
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
    const auto shares = uninitialised<Share<Sensor, kChannels>>(capacity);
    const Buffer<Owner> owners = uninitialised<Owner>(capacity);
    const Buffer<int> counts = uninitialised<int>(tiles);

#pragma omp parallel num_threads(threads)
    for (int first = 0, last = 0; first < tiles; first = last) {
        while (last < tiles && offsets[last + 1] - offsets[first] <= capacity) ++last;
#pragma omp for schedule(dynamic, 2)
        for (int tile = last - 1; tile >= first; --tile) {
            const int at = offsets[tile] - offsets[first];
            counts[tile] = blend_tile_backward(sensor, args, tile, shares.get() + at, owners.get() + at);
        }
        for (int tile = first; tile < last; ++tile) {
            const int at = offsets[tile] - offsets[first];
            add_own_shares(args, shares.get() + at, owners.get() + at, counts[tile]);
        }
#pragma omp barrier
    }
}

}  // namespace splatad
