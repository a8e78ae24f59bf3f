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

    // Each step is a loop of its own. A short one keeps to the registers, and the processor overlaps its rounds.
    template <bool kScored, class Sensor>
    SPLAT_FN void meet(const Page<Sensor, kChannels>& page) {
        int met[page.kLength], count = 0;
        float opacities[page.kLength];
        Lanes values[page.kLength];  // powers, then alphas, then weights
        const Ray<Lanes> ray = walk.ray;
        for_each_bit(page.reaching(box, page.length), [&](int k) SPLAT_LAMBDA {
            const Splat<float> s = page.splat(k);
            values[count] = power_at<Sensor>(s, ray), opacities[count] = s.opacity;
            met[count++] = k;
        });
        for (int i = 0; i < count; ++i) values[i] = alpha_of(opacities[i], values[i]);

        Walk<Lanes> going{ray, walk.clear_range, walk.measured, walk.stop, walk.sums};
        for (int i = 0; i < count; ++i)
            values[i] = blend<Sensor>(page.splat(met[i]), float(page.start + met[i]), values[i], kScored, going);
        walk.stop = going.stop;
        SPLAT_UNROLL
        for (int i = 0; i < kFields<Sums>; ++i) fields(walk.sums)[i].v = fields(going.sums)[i].v;

        constexpr int kAtOnce = kLanes < 16 && kChannels > 8 ? kChannels / 2 : kChannels;
        SPLAT_UNROLL
        for (int first = 0; first < kChannels; first += kAtOnce) {
            Lanes sums[kAtOnce];
            SPLAT_UNROLL
            for (int c = 0; c < kAtOnce; ++c) sums[c].v = blended[first + c].v;
            for (int i = 0; i < count; ++i) {
                SPLAT_UNROLL
                for (int c = 0; c < kAtOnce; ++c) sums[c] = sums[c] + values[i] * page.features[met[i]][first + c];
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
void blend_forward(const BlendArgs& args, int threads) {
    const Sensor sensor(args.view);
#pragma omp parallel for num_threads(threads) schedule(dynamic, 4)
    for (int tile = 0; tile < args.view.rows * args.view.columns; ++tile)
        blend_tile<Sensor, kChannels>(sensor, args, tile);
}

}  // namespace splatad
