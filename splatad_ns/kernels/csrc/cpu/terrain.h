// Terrain on the CPU. A vector holds a small patch of rays, which walk the tree together.
#pragma once

#include <algorithm>

#include "words.h"

#include "../math/terrain_surface.h"
#include "../math/terrain_trace.h"

namespace splatad::terrain {

// One packet at a time, for all the lanes that met it.
SPLAT_FN Surface<Lanes> surfaces_of(const TerrainArgs& args, const Beam<Lanes>& rays, const Nearest<Lanes>& nearest) {
    Surface<Lanes> surfaces = no_surface<Lanes>();
    for (uint64_t left = bits(nearest.packet != kNoPacket); left;) {
        const unsigned id = nearest.packet[__builtin_ctzll(left)];
        const Mask met = nearest.packet == id;
        const Surface<Lanes> surface = surface_of(args, id, rays, nearest.hit);
        for (int i = 0; i < kFields<Surface>; ++i)
            fields(surfaces)[i] = select(met, fields(surface)[i], fields(surfaces)[i]);
        left &= ~bits(met);
    }
    return surfaces;
}

inline void trace_terrain(const TerrainArgs& args, int threads) {
    const int rows = args.height < 4 || kLanes < 4 ? 1 : kLanes < 16 ? 2 : 4, columns = kLanes / rows;
    const int across = (args.width + columns - 1) / columns, down = (args.height + rows - 1) / rows;
    const long long count = (long long)args.width * args.height;
#pragma omp parallel for num_threads(threads) schedule(dynamic, 32)
    for (int patch = 0; patch < across * down; ++patch) {
        int places[kLanes];  // past the picture's edge, a lane repeats the last ray
        for (int lane = 0; lane < kLanes; ++lane) {
            const int row = std::min(patch / across * rows + lane / columns, args.height - 1);
            places[lane] = row * args.width + std::min(patch % across * columns + lane % columns, args.width - 1);
        }
        const auto read = [&](const float* plane) {
            Lanes values;
            for (int lane = 0; lane < kLanes; ++lane) values.v[lane] = plane[places[lane]];
            return values;
        };
        const auto write = [&](float* plane, Lanes values) {
            for (int lane = 0; lane < kLanes; ++lane) plane[places[lane]] = values.v[lane];
        };
        const auto vectors = [&](const float* planes) {
            return Vec3<Lanes>{read(planes), read(planes + count), read(planes + 2 * count)};
        };
        const Beam<Lanes> rays = beam_of(vectors(args.origins), vectors(args.directions));
        const Nearest<Lanes> nearest = trace(args, rays, args.guesses ? read(args.guesses) : Lanes(args.far));
        write(args.distances, select(nearest.hit.distance < kHuge, nearest.hit.distance, Lanes(0.f)));
        if (args.steps) write(args.steps, nearest.steps);
        if (!args.surfaces) continue;
        const Surface<Lanes> surfaces = surfaces_of(args, rays, nearest);
        for (int i = 0; i < kFields<Surface>; ++i) write(args.surfaces + i * count, fields(surfaces)[i]);
    }
}

}  // namespace splatad::terrain
