// A batch of shadow pages. `cast_splats` runs twice over all pages and Gaussians, to count and then to write;
// `pair_splats` gives each pair of a splat and a tile its sort key; `shade_tiles` walks the sorted pairs.
#include "../math/caster.h"
#include "warp.cuh"
#include "wide.cuh"

namespace splatad {

static_assert(kBlock == kChunk && kBlock == Camera::kTileSide * Camera::kTileSide);
constexpr int kSplatFloats = kFields<ShadowSplat>;
constexpr long long kNoTile = 0x7fffffffffffffffll;

// The rectangle of tiles around a splat. Its pairs follow each other, row by row.
struct Span {
    int first_pair, page, first_tile, across;
};

// The splat as the tests of tiles take it.
SPLAT_FN Splat<float> at_rest(const ShadowSplat<float>& own) {
    Splat<float> s{};
    s.centre = own.centre, s.conic = own.conic, s.cutoff = own.cutoff;
    return s;
}

// A block takes one chunk into one page.
extern "C" __global__ void __launch_bounds__(kBlock) cast_splats(const ShadowArgs args) {
    const int chunks = (args.gaussians.count + kChunk - 1) / kChunk, chunk = blockIdx.x % chunks;
    const int page = args.first_page + blockIdx.x / chunks, id = chunk * kChunk + threadIdx.x;
    const long long page_warps = chunks * (kBlock / kWarp), pairs_from = args.page_count * page_warps;
    const long long warp = page * page_warps + id / kWarp, first_warp = args.first_page * page_warps;
    const auto before = [&](long long place) { return place > 0 ? args.ends[place - 1] : 0; };
    if (args.splats && args.ends[warp] == before(warp)) return;

    const CullArgs scene = page_scene(args, page);
    const LightView light(args, page, scene.view);
    ShadowSplat<float> s{};
    s.cutoff = -1.f;
    if (id < args.gaussians.count && !misses_chunk(light, scene, chunk)) {
        const Body<float> body = load_body(scene.gaussians, body_id(scene.gaussians, id));
        if (body.present > 0.f) s = light.cast(load_gaussian(scene.gaussians, id), body, args.gaussians.raw);
    }
    const TexelRange<float> range = texels_around(s, scene.view.width, scene.view.height);
    const bool drawn = range.is_filled();
    const int left = int(range.left) / Camera::kTileSide, across = int(range.right) / Camera::kTileSide - left + 1;
    const int top = int(range.top) / Camera::kTileSide, down = int(range.bottom) / Camera::kTileSide - top + 1;
    const int own_pairs = drawn ? across * down : 0;
    const int splats = inclusive_scan(int(drawn), Add{}), pairs = inclusive_scan(own_pairs, Add{});
    if (!args.splats) {
        if (lane_id() == kWarp - 1) args.ends[warp] = splats, args.ends[pairs_from + warp] = pairs;
        return;
    }
    const long long splat = before(warp) - before(first_warp) + splats - 1;
    if (!drawn || splat >= args.splat_count) return;
    const int first_pair = int(before(pairs_from + warp) - before(pairs_from + first_warp)) + pairs - own_pairs;
    store_wide<ShadowSplat, kSplatFloats>(args.splats, splat, s);
    reinterpret_cast<Span*>(args.spans)[splat] = {first_pair, page, top * scene.view.columns + left, across};
}

// The first place from 0 to `count` at which a condition holds that then holds at all later ones.
template <class Holds>
SPLAT_FN int bisect(int count, Holds holds) {
    int low = 0;
    while (low < count) {
        const int middle = low + (count - low) / 2;
        if (holds(middle)) count = middle;
        else low = middle + 1;
    }
    return low;
}

// A thread takes one pair, so a splat that covers a whole page keeps no thread longer than a small one does.
extern "C" __global__ void __launch_bounds__(kBlock) pair_splats(const ShadowArgs args) {
    const long long pair = (long long)blockIdx.x * kBlock + threadIdx.x;
    if (pair >= args.pair_count) return;
    const Span* spans = reinterpret_cast<const Span*>(args.spans);
    const int splat = bisect(args.splat_count - 1, [&](int k) { return spans[k + 1].first_pair > pair; });
    const Span span = spans[splat];
    long long key = kNoTile;
    if (span.across > 0) {
        const View view = page_scene(args, span.page).view;
        const int step = int(pair) - span.first_pair;
        const int tile = span.first_tile + step / span.across * view.columns + step % span.across;
        const ShadowSplat<float> s = load_wide<ShadowSplat, kSplatFloats>(args.splats, splat);
        const Box<float> box = Camera(view).tile_box(float(tile % view.columns), float(tile / view.columns));
        const unsigned bits = __float_as_uint(s.depth), ordered = bits ^ (bits >> 31 ? 0xffffffffu : 0x80000000u);
        if (touches<false>(at_rest(s), box)) key = ((long long)span.page * args.page_tiles + tile) << 32 | ordered;
    }
    args.keys[pair] = key, args.members[pair] = splat;
}

// A block takes a tile, and each warp 8 × 4 of its texels. A warp tests 32 splats at once against its own texels, and
// ends as soon as all of those are shaded.
extern "C" __global__ void __launch_bounds__(kBlock) shade_tiles(const ShadowArgs args) {
    const int page = args.first_page + blockIdx.x / args.page_tiles, tile = blockIdx.x % args.page_tiles;
    const View view = page_scene(args, page).view;
    if (tile >= view.rows * view.columns) return;
    const int lane = lane_id(), warp = threadIdx.x / kWarp;
    const int left = tile % view.columns * Camera::kTileSide + warp % 2 * 8, x = left + lane % 8;
    const int top = tile / view.columns * Camera::kTileSide + warp / 2 * 4, y = top + lane / 8;
    const bool inside = x < view.width && y < view.height;
    const Box<float> box = Camera(view).box(float(left), float(top), 8, 4);

    const long long number = (long long)page * args.page_tiles + tile;
    const int begin = bisect(args.pair_count, [&](int k) { return args.keys[k] >> 32 >= number; });
    ShadowTexel<float> texel{inside ? 1.f : 0.f, 0.f};
    for (long long first = begin; __any_sync(kWholeWarp, texel.is_open()); first += kWarp) {
        const bool listed = first + lane < args.pair_count && args.keys[first + lane] >> 32 == number;
        ShadowSplat<float> own{};
        if (listed) own = load_wide<ShadowSplat, kSplatFloats>(args.splats, args.members[args.order[first + lane]]);
        unsigned todo = __ballot_sync(kWholeWarp, listed && touches<false>(at_rest(own), box));
        const LogAlpha<float> falloff(own.conic, own.opacity);
        for (; todo; todo &= todo - 1) {
            const auto next = [&](float value) { return __shfl_sync(kWholeWarp, value, __ffs(todo) - 1); };
            LogAlpha<float> shared;
            SPLAT_UNROLL
            for (int i = 0; i < kFields<LogAlpha>; ++i) fields(shared)[i] = next(fields(falloff)[i]);
            const float across = x + 0.5f - next(own.centre.x), down = y + 0.5f - next(own.centre.y);
            texel.meet(next(own.depth), alpha_from_log(shared.at(across, down)));
        }
        if (!__all_sync(kWholeWarp, listed)) break;
    }
    const float infinity = __uint_as_float(0x7f800000u);
    if (inside) args.atlas[shadow_page(args, page).start + (long long)y * view.width + x] = texel.result(infinity);
}

}  // namespace splatad
