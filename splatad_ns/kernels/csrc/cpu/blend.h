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
        for (int lane = 0; lane < kLanes; ++lane) ray_ids[lane] = start_walk(sensor, args, tile, first_slot + lane, walks[lane]);
        walk = gather(walks);
        box = packet_box(walk.ray);
        std::fill_n(blended, kChannels, Lanes(0.f));
    }

    template <bool kScored, class Sensor>
    SPLAT_FN void meet(const Page<Sensor, kChannels>& page) {
        Walk<Lanes> going = walk;
        Lanes sums[kChannels];
        SPLAT_UNROLL
        for (int c = 0; c < kChannels; ++c) sums[c] = blended[c];
        int met[page.kLength], count = 0;
        Lanes alphas[page.kLength];
        for_each_bit(page.reaching(box, page.length), [&](int k) SPLAT_LAMBDA {
            alphas[count] = alpha_at<Sensor>(page.splat(k), going.ray);
            met[count++] = k;
        });
        for (int i = 0; i < count; ++i) {
            const int k = met[i];
            const Lanes weight = blend<Sensor>(page.splat(k), float(page.start + k), alphas[i], kScored, going);
            SPLAT_UNROLL
            for (int c = 0; c < kChannels; ++c) sums[c] = sums[c] + weight * page.features[k][c];
        }
        walk.stop = going.stop, walk.sums = going.sums;
        SPLAT_UNROLL
        for (int c = 0; c < kChannels; ++c) blended[c] = sums[c];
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
