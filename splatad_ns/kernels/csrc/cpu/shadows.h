// Shadow pages on the CPU, one after another.
#pragma once

#include <numeric>
#include <vector>

#include "bands.h"
#include "batch.h"

#include "../math/caster.h"

namespace splatad::bands {

constexpr int kSplatFloats = kFields<ShadowSplat>;

// The splats of one page. Each chunk fills its own room from the start, and `places` lists what is filled.
struct CastSplats {
    Buffer<float> records;
    std::vector<int> places;

    explicit CastSplats(int chunks) : records(uninitialised<float>(size_t(chunks) * kChunk * kSplatFloats)) {}

    void cast(const ShadowArgs& args, int page, int threads) {
        const CullArgs scene = page_scene(args, page);
        const LightView light(args, page, scene.view);
        const int count = scene.gaussians.count;
        std::vector<int> chunks;
        for (int chunk = 0; chunk * (long long)kChunk < count; ++chunk)
            if (!misses_chunk(light, scene, chunk)) chunks.push_back(chunk);
        std::vector<int> found(chunks.size());
#pragma omp parallel num_threads(threads) if (chunks.size() > 8)
        {
            Batch batch;
#pragma omp for schedule(dynamic, 4)
            for (size_t k = 0; k < chunks.size(); ++k)
                found[k] = cast_chunk(scene, light, chunks[k], batch, records.get() + k * kChunk * kSplatFloats);
        }
        places.resize(std::accumulate(found.begin(), found.end(), size_t(0)));
        for (size_t k = 0, at = 0; k < chunks.size(); at += found[k++])
            std::iota(places.begin() + at, places.begin() + at + found[k], int(k * kChunk));
    }

    static int cast_chunk(const CullArgs& scene, const LightView& light, int chunk, Batch& batch, float* room) {
        const Gaussians& all = scene.gaussians;
        int found = 0;
        for (int first = chunk * kChunk; first < std::min(all.count, (chunk + 1) * kChunk); first += kLanes) {
            const int lanes = std::min(kLanes, all.count - first);
            const auto id = [&](int lane) { return first + std::min(lane, lanes - 1); };
            if (all.body_ids && !any_present(all, first, lanes)) continue;
            batch.load(all, id);
            const ShadowSplat<Lanes> s = light.cast(batch.gaussians, batch.bodies, all.raw);
            const Mask drawn = texels_around(s, scene.view.width, scene.view.height).is_filled();
            const uint64_t kept = bits(drawn) & kAllLanes >> (kLanes - lanes);
            if (!kept) continue;
            // A splat that is not kept is overwritten by the next.
            store_rows<kSplatFloats>(fields(s), [&](int lane) {
                return room + (found + __builtin_popcountll(kept & ((1ull << lane) - 1))) * kSplatFloats;
            });
            found += __builtin_popcountll(kept);
        }
        return found;
    }

    static SPLAT_FN bool any_present(const Gaussians& all, int first, int count) {
        return std::any_of(all.body_ids + first, all.body_ids + first + count,
                           [&](int body) { return body >= 0 && body < all.body_count && all.present[body]; });
    }
};

struct ShadowPicture {
    template <class T>
    struct Stamp {
        Vec2<T> centre;
        LogAlpha<T> falloff;
        T depth, padding;
    };

    struct Block {
        ShadowTexel<Lanes> texels;

        SPLAT_FN void start() { texels = {1.f, 0.f}; }

        SPLAT_FN Mask add(const Stamp<float>& s, const Lanes& alpha) {
            texels.meet(s.depth, alpha);
            return texels.is_open();
        }
    };

    const float* records;
    const int* places;
    float* depths;
    int width, height, count;

    template <class Index>
    SPLAT_FN ShadowSplat<Lanes> splats(Index index) const {
        return gather<ShadowSplat>(records, [&](int lane) { return places[index(lane)]; });
    }

    SPLAT_FN void prefetch(int index) const { __builtin_prefetch(records + (long long)places[index] * kSplatFloats); }
    SPLAT_FN TexelRange<Lanes> around(const ShadowSplat<Lanes>& s) const { return texels_around(s, width, height); }

    SPLAT_FN Stamp<Lanes> stamp_of(const ShadowSplat<Lanes>& s) const {
        return {s.centre, {s.conic, s.opacity}, s.depth, 0.f};
    }

    SPLAT_FN Lanes log_alpha(const Stamp<float>& s, const Lanes& x, const Lanes& y) const {
        return s.falloff.at(x - s.centre.x, y - s.centre.y);
    }

    SPLAT_FN void write(const Block& block, const BlockPlace& at) const {
        at.set(depths, block.texels.result(HUGE_VALF));
    }

    void clear(int top, int bottom) const { std::fill(depths + top * width, depths + bottom * width, HUGE_VALF); }
};

inline void shadow_pages(const ShadowArgs& args, int threads) {
    CastSplats splats((args.gaussians.count + kChunk - 1) / kChunk);
    for (int index = 0; index < args.page_count; ++index) {
        const ShadowPage& page = shadow_page(args, index);
        splats.cast(args, index, threads);
        const ShadowPicture picture{splats.records.get(), splats.places.data(), args.atlas + page.start,
                                    page.width, page.height, int(splats.places.size())};
        render(picture, threads);
    }
}

}  // namespace splatad::bands
