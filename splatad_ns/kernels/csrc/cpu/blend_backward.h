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

// For each splat of a page, a bit for each packet that it reaches.
template <int kLength>
struct Reached {
    static constexpr int kWords = (kMaxPackets + 31) / 32;
    Mask words[kWords][kLength / kLanes] = {};

    SPLAT_FN void add(int packet, int vector, Mask touched) {
        words[packet / 32][vector] |= touched & int(1u << packet % 32);
    }

    SPLAT_FN uint32_t word(int index, int k) const { return words[index][k / kLanes][k % kLanes]; }
};

// Returns whether the splat meets any packet.
template <class Sensor, int kChannels, int kLength>
SPLAT_FN bool find_share(const Listed<kChannels>& listed, const Reached<kLength>& reached, int k,
                         PacketBack<kChannels>* packets, Share<Sensor, kChannels>& share) {
    const Splat<float>& s = listed.splat;
    Splat<Lanes> v_splat = broadcast(Splat<float>{});
    Lanes weights[kMaxPackets];  // at first powers, then alphas
    PacketBack<kChannels>* met[kMaxPackets];
    int meetings = 0;
    for (int word = 0; word < reached.kWords; ++word) {
        for_each_bit(reached.word(word, k), [&](int i) SPLAT_LAMBDA {
            const PacketBack<kChannels>& packet = *(met[meetings] = packets + 32 * word + i);
            weights[meetings++] = log2_falloff<Sensor>(s, listed.falloff, packet.back.walk.ray);
        });
    }
    if (!meetings) return false;
    for (int i = 0; i < meetings; ++i) weights[i] = alpha_of(s.opacity, weights[i]);

    // The registers hold the sums of only a few channels beside the moments. More get a loop of their own.
    constexpr bool kOnTheWay = kChannels <= kFewChannels;
    Moments<Lanes> moments = broadcast(Moments<float>{});
    Lanes v_features[kChannels];
    SPLAT_UNROLL
    for (int c = 0; c < kChannels; ++c) v_features[c] = 0.f;
    const auto add_features = [&](int i) SPLAT_LAMBDA {
        SPLAT_UNROLL
        for (int c = 0; c < kChannels; ++c) v_features[c] = v_features[c] + weights[i] * met[i]->v_blended[c];
    };
    for (int i = 0; i < meetings; ++i) {
        Lanes halves[2] = {met[i]->v_blended[0] * listed.features[0], met[i]->v_blended[1] * listed.features[1]};
        SPLAT_UNROLL  // two chains hide each other's latency
        for (int c = 2; c < kChannels; ++c) halves[c % 2] = halves[c % 2] + met[i]->v_blended[c] * listed.features[c];
        const Lanes v_weight = halves[0] + halves[1];
        const Passed<Lanes> passed = step_back<Sensor>(s, listed.place, weights[i], v_weight, met[i]->back);
        add_moments<Sensor>(s, met[i]->back.walk.ray, passed, moments, v_splat);
        weights[i] = passed.weight;
        if (kOnTheWay) add_features(i);
    }
    from_moments<Sensor>(s, moments, v_splat);
    for (int i = 0; i < meetings && !kOnTheWay; ++i) add_features(i);
    const auto vector = [&](int i) SPLAT_LAMBDA {
        return i < Sensor::kGradients ? fields(v_splat)[i] : i < share.kUsed ? v_features[i - Sensor::kGradients] : 0.f;
    };
    SPLAT_UNROLL
    for (int i = 0; i < share.kUsed; i += kLanes)
        store_first(reinterpret_cast<float*>(&share) + i, lane_sums(vector, i));
    return true;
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
        Reached<page.kLength> reached;
        for (int i = 0; i < count; ++i)
            page.test(packets[i].box, std::min(page.count, packets[i].stop - page.start),
                      [&](int vector, Mask touched) SPLAT_LAMBDA { reached.add(i, vector, touched); });
        for (int k = page.count - 1; k >= 0; --k) {
            page.look_ahead(k, -1);
            if (find_share(page.listed[k], reached, k, packets, shares[found]))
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
void blend_tiles_backward(const BlendArgs& args, int threads) {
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

inline bool has_depth_gradient(const BlendArgs& args) {
    for (long long pixel = 0; pixel < (long long)args.view.width * args.view.height; ++pixel) {
        const Sums<float> v_sums = load<Sums>(args.v_sums, pixel);
        if (v_sums.expected != 0.f || v_sums.median != 0.f) return true;
    }
    return false;
}

template <class Sensor>
void blend_backward(const BlendArgs& args, int threads) {
    if constexpr (std::is_same_v<Sensor, Camera>) {
        if (!has_depth_gradient(args)) {
            if (has_rolling_shutter(args.view)) return blend_backward<LeanCamera<true>>(args, threads);
            return blend_backward<LeanCamera<false>>(args, threads);
        }
    }
    if (args.channels <= kFewChannels) blend_tiles_backward<Sensor, kFewChannels>(args, threads);
    else blend_tiles_backward<Sensor, kMaxChannels>(args, threads);
}

}  // namespace splatad
