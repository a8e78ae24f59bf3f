// Blending on the CPU, a ray to a lane. A packet goes through a whole page with its sums in registers.
#pragma once

#include "page.h"

namespace splatad {

template <int kChannels>
struct Packet {
    Walk<Lanes> walk;
    Lanes blended[kChannels];
    Box<float> box;
    int ray_ids[kLanes];

    template <class Sensor>
    SPLAT_FN void start(const Sensor& sensor, const BlendArgs& args, int tile, int first_slot) {
        Walk<float> walks[kLanes];
        for (int lane = 0; lane < kLanes; ++lane)
            ray_ids[lane] = start_walk(sensor, args, tile, first_slot + lane, walks[lane]);
        walk = gather(walks);
        box = packet_box(walk.ray);
        std::fill_n(blended, kChannels, Lanes(0.f));
    }

    // Each step is a loop of its own. A short one keeps to the registers, and the processor overlaps its rounds. Only
    // a few channels can be added on the way.
    template <bool kScored, class Sensor>
    SPLAT_FN void meet(const Page<Sensor, kChannels>& page) {
        constexpr int kOnTheWay = kChannels <= kFewChannels ? kChannels : 0;
        const Listed<kChannels>* met[page.kLength];
        Lanes weights[page.kLength];  // at first powers, then alphas
        const Ray<Lanes> ray = walk.ray;
        int count = 0;
        for_each_bit(page.reaching(box), [&](int k) SPLAT_LAMBDA {
            const Listed<kChannels>& next = *(met[count] = page.listed + k);
            weights[count++] = log2_falloff<Sensor>(next.splat, next.falloff, ray);
        });
        for (int i = 0; i < count; ++i) weights[i] = alpha_of(met[i]->splat.opacity, weights[i]);

        Walk<Lanes> going{ray, walk.clear_range, walk.measured, walk.stop, walk.sums};
        Lanes few[kOnTheWay + 1];
        SPLAT_UNROLL
        for (int c = 0; c < kOnTheWay; ++c) few[c].v = blended[c].v;
        for (int i = 0; i < count; ++i) {
            const Lanes weight = weights[i] = blend<Sensor>(met[i]->splat, met[i]->place, weights[i], kScored, going);
            SPLAT_UNROLL
            for (int c = 0; c < kOnTheWay; ++c) few[c] = few[c] + weight * met[i]->features[c];
        }
        walk.stop = going.stop;
        SPLAT_UNROLL
        for (int i = 0; i < kFields<Sums>; ++i) fields(walk.sums)[i].v = fields(going.sums)[i].v;
        SPLAT_UNROLL
        for (int c = 0; c < kOnTheWay; ++c) blended[c].v = few[c].v;

        constexpr int kAtOnce = kLanes < 16 && kChannels > 8 ? kChannels / 2 : kChannels;
        SPLAT_UNROLL
        for (int first = kOnTheWay; first < kChannels; first += kAtOnce) {
            Lanes sums[kAtOnce];
            SPLAT_UNROLL
            for (int c = 0; c < kAtOnce; ++c) sums[c].v = blended[first + c].v;
            for (int i = 0; i < count; ++i) {
                SPLAT_UNROLL
                for (int c = 0; c < kAtOnce; ++c) sums[c] = sums[c] + weights[i] * met[i]->features[first + c];
            }
            SPLAT_UNROLL
            for (int c = 0; c < kAtOnce; ++c) blended[first + c].v = sums[c].v;
        }
    }

    SPLAT_FN void finish(const BlendArgs& args) const {
        const auto rows_of = [&](float* array, long long width) {
            return [=](int lane) { return ray_ids[lane] < 0 ? nullptr : array + ray_ids[lane] * width; };
        };
        store_rows<kChannels>(blended, rows_of(args.blended, args.channels), args.channels);
        store_rows<kFields<Sums>>(fields(walk.sums), rows_of(args.sums, kFields<Sums>));
        for (int lane = 0; lane < kLanes; ++lane)
            if (ray_ids[lane] >= 0) args.stops[ray_ids[lane]] = walk.stop.v[lane];
    }
};

template <class Sensor, int kChannels>
void blend_tile(const Sensor& sensor, const BlendArgs& args, int tile) {
    Packet<kChannels> packets[kMaxPackets];
    const int count = args.view.tile_rays / kLanes;
    for (int i = 0; i < count; ++i) packets[i].start(sensor, args, tile, i * kLanes);
    Page<Sensor, kChannels> page(args, tile);
    for (int start = 0; start < page.length; start += page.kLength) {
        const auto is_open = [&](const Packet<kChannels>& packet) { return any(packet.walk.stop > float(start)); };
        if (std::none_of(packets, packets + count, is_open)) break;
        page.turn_to(start);
        for (int i = 0, k = 0; i < count; ++i) {
            for (; k * count < (i + 1) * page.count; ++k) page.look_ahead(k, +1);
            if (!is_open(packets[i])) continue;
            if (Sensor::kLidar && is_scored(args)) packets[i].template meet<true>(page);
            else packets[i].template meet<false>(page);
        }
    }
    for (int i = 0; i < count; ++i) packets[i].finish(args);
}

template <class Sensor, int kChannels>
void blend_tiles(const BlendArgs& args, int threads) {
    const Sensor sensor(args.view);
#pragma omp parallel for num_threads(threads) schedule(dynamic, 4)
    for (int tile = 0; tile < args.view.rows * args.view.columns; ++tile)
        blend_tile<Sensor, kChannels>(sensor, args, tile);
}

template <class Sensor>
void blend_forward(const BlendArgs& args, int threads) {
    if constexpr (std::is_same_v<Sensor, Camera>)
        if (!has_rolling_shutter(args.view)) return blend_forward<LeanCamera<false>>(args, threads);
    if (args.channels <= kFewChannels) blend_tiles<Sensor, kFewChannels>(args, threads);
    else blend_tiles<Sensor, kMaxChannels>(args, threads);
}

}  // namespace splatad
