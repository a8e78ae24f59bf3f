// A lidar's blending, a ray to a warp and a splat to a lane. Compiled with CHANNELS defined.
// A lidar's rays lie far apart beside its splats, so with a ray to a thread most lanes would idle. Here `find_hits`
// first marks the splats that each ray meets. A warp then blends 32 of them in a round, with scans in place of the
// loop. Lanes exchange values only by shuffles and votes, in control flow that the whole warp shares.
#include "../math/blend.h"
#include "hits.cuh"
#include "warp.cuh"
#include "wide.cuh"

namespace splatad {

constexpr int kChannels = CHANNELS;
constexpr int kHalfWarp = kWarp / 2;
constexpr int kRayBlock = 128;  // small, so that more warps fit a multiprocessor's registers
static_assert(kChannels <= kHalfWarp && Lidar::kGradients == kHalfWarp);

// The last tile whose list starts at or before a pair.
SPLAT_FN int tile_of(const int* offsets, int tiles, int pair) {
    int tile = 0;
    for (int left = tiles; left > 1; left -= left / 2)
        if (offsets[tile + left / 2] <= pair) tile += left / 2;
    return tile;
}

// A pair of tile and splat to a thread, which tests the splat against each of the tile's rays. The cutoff has a
// margin, so no splat is lost that `alpha_at` would count.
extern "C" __global__ void __launch_bounds__(kBlock) find_hits(const BlendArgs args) {
    const int tiles = args.view.rows * args.view.columns, pairs = args.offsets[tiles], tile_rays = args.view.tile_rays;
    const long long thread = (long long)blockIdx.x * kBlock + threadIdx.x;
    if (thread - lane_id() >= pairs) return;
    const int pair = thread < pairs ? int(thread) : pairs - 1;  // no ray reads the bits beyond the last list
    const Splat<float> s = load_wide<Splat, Lidar::kFloats>(args.splats, args.lists[pair]);
    const float* rays = args.view.rays + (long long)tile_of(args.offsets, tiles, pair) * tile_rays * kFields<Ray>;

    for (int first = 0; first < tile_rays; first += kWarp) {
        unsigned own = 0;
        SPLAT_UNROLL
        for (int k = 0; k < kWarp; ++k) {
            const float power = power_at<Lidar>(s, load_wide<Ray, kFields<Ray>>(rays + first * kFields<Ray>, k));
            const unsigned word = __ballot_sync(kWholeWarp, power >= 0.f && power <= s.cutoff);
            if (k == lane_id()) own = word;
        }
        args.hits[thread / kWarp * tile_rays + first + lane_id()] = int(own);
    }
}

// Calls visit(tile, slot) for each of this warp's rays. In a pass, neighbouring warps take neighbouring rays, which
// read the same splats. Each pass starts a golden section further on, so that a warp's rays look in all directions
// and no warp gets only those that look down the street.
template <class Visit>
SPLAT_FN void for_each_ray(const View& view, Visit visit) {
    const unsigned warps = gridDim.x * (blockDim.x / kWarp), shift = unsigned(0.618034f * float(warps));
    const unsigned rays = unsigned(view.rows * view.columns) * view.tile_rays;
    unsigned turn = blockIdx.x * (blockDim.x / kWarp) + threadIdx.x / kWarp;
    for (unsigned start = 0; start + turn < rays; start += warps) {
        visit(int((start + turn) / view.tile_rays), int((start + turn) % view.tile_rays));
        turn = turn + shift < warps ? turn + shift : turn + shift - warps;
    }
}

// What a lane reads for its hit. A spare lane's alpha is 0.
struct Hit {
    int splat_id, gaussian_id;
    Splat<float> splat;
    float place, alpha;

    SPLAT_FN Hit(const BlendArgs& args, const Round& round, int begin, const Ray<float>& ray)
        : splat_id(args.lists[round.pair]), gaussian_id(args.ids[2ll * splat_id]),
          splat(load_wide<Splat, Lidar::kFloats>(args.splats, splat_id)), place(float(round.pair - begin)),
          alpha(select(lane_id() < round.count, alpha_at<Lidar>(splat, ray), 0.f)) {}

    SPLAT_FN void read_features(const BlendArgs& args, float* features) const {
        copy_floats<kChannels>(features, args.features + (long long)gaussian_id * kChannels);
    }
};

// The transmittance in front of each lane's splat, from that in front of the round.
// The scan rounds each lane's product differently, so near a half two lanes could take the median, or none. Each
// value is therefore kept on the side of a half on which the lanes before it ended.
SPLAT_FN float transmittance_before(float at_start, float alpha) {
    constexpr float kAboveHalf = 0.5f + 0x1p-24f;
    const float before = at_start * exclusive_scan(1.f - alpha, Multiply{}, 1.f);
    const unsigned crossed = __ballot_sync(kWholeWarp, alpha > 0.f && before * (1.f - alpha) <= 0.5f);
    const bool past_median = at_start <= 0.5f || (crossed & ((1u << lane_id()) - 1));
    return past_median ? min(before, 0.5f) : max(before, kAboveHalf);
}

// Sums each of the values over the warp, and writes the sums to a row.
template <int kCount>
SPLAT_FN void store_sums(float* row, const float* values) {
    constexpr int kPadded = kCount <= 4 ? 4 : kCount <= 8 ? 8 : 16, kCopies = kWarp / kPadded;
    float padded[kPadded] = {};
    SPLAT_UNROLL
    for (int i = 0; i < kCount; ++i) padded[i] = values[i];
    const float sum = warp_sums(padded);
    if (lane_id() % kCopies == 0 && lane_id() / kCopies < kCount) row[lane_id() / kCopies] = sum;
}

SPLAT_FN void blend_ray(const BlendArgs& args, int tile, int slot) {
    Walk<float> walk;  // each lane's sums are its share of the ray's
    const long long id = start_walk(Lidar(args.view), args, tile, slot, walk);
    if (id < 0) return;
    const int begin = args.offsets[tile];
    HitReader<false> hits(args, slot, begin, args.offsets[tile + 1]);
    float blended[kChannels] = {}, transmittance = 1.f, stop = walk.stop;

    for (Round round = hits.next(); round.count > 0; round = hits.next()) {
        const Hit hit(args, round, begin, walk.ray);
        __align__(16) float features[kChannels];
        hit.read_features(args, features);
        walk.sums.transmittance = transmittance_before(transmittance, hit.alpha);
        const float weight = blend<Lidar>(hit.splat, hit.place, hit.alpha, is_scored(args), walk);
        SPLAT_UNROLL
        for (int c = 0; c < kChannels; ++c) blended[c] += weight * features[c];

        // The lanes behind one that stopped start with too little transmittance, so they add nothing either.
        const unsigned stopped = __ballot_sync(kWholeWarp, lane_id() < round.count && walk.stop <= hit.place);
        const int last = stopped ? __ffs(stopped) - 1 : kWarp - 1;
        transmittance = __shfl_sync(kWholeWarp, walk.sums.transmittance, last);
        if (stopped) {
            stop = __shfl_sync(kWholeWarp, hit.place, last);
            break;
        }
    }

    walk.sums.transmittance = lane_id() == 0 ? transmittance : 0.f;
    store_sums<kFields<Sums>>(args.sums + id * kFields<Sums>, fields(walk.sums));
    store_sums<kChannels>(args.blended + id * kChannels, blended);
    if (lane_id() == 0) args.stops[id] = stop;
}

// Adds a round's gradients to memory. Each half of the warp takes its 16 hits in turn, a lane to a float, so that an
// atomic instruction covers two whole rows. `v_channel` is the gradient of the lane's channel of the ray's features.
SPLAT_FN void add_gradients(const BlendArgs& args, const Hit& hit, const Splat<float>& v_splat, float weight,
                            float v_channel) {
    const int i = lane_id() % kHalfWarp;
    float values[kHalfWarp];
    SPLAT_UNROLL
    for (int k = 0; k < kHalfWarp; ++k) values[k] = fields(v_splat)[k];
    transpose_lanes(values);
    SPLAT_UNROLL
    for (int k = 0; k < kHalfWarp; ++k) {
        const long long splat = __shfl_sync(kWholeWarp, hit.splat_id, k, kHalfWarp);
        const long long gaussian = __shfl_sync(kWholeWarp, hit.gaussian_id, k, kHalfWarp);
        const float its_weight = __shfl_sync(kWholeWarp, weight, k, kHalfWarp);
        if (values[k] != 0.f) atomicAdd(args.v_splats + splat * Lidar::kFloats + i, values[k]);
        if (its_weight != 0.f && i < kChannels)
            atomicAdd(args.v_features + gaussian * kChannels + i, its_weight * v_channel);
    }
}

// Lane 0 has the farthest splat of a round. Where a transmittance is a half to within rounding, the median's
// gradient may go to the splat on either side of it, to both or to neither.
SPLAT_FN void blend_ray_back(const BlendArgs& args, int tile, int slot) {
    WalkBack<float> back;
    const long long id = start_walk_back(Lidar(args.view), args, tile, slot, back);
    if (id < 0) return;
    const int begin = args.offsets[tile], length = args.offsets[tile + 1] - begin;
    HitReader<true> hits(args, slot, begin, begin + at_most(int(back.walk.stop), length));
    __align__(16) float v_blended[kChannels];
    copy_floats<kChannels>(v_blended, args.v_blended + id * kChannels);
    const float v_channel = args.v_blended[id * kChannels + at_most(lane_id() % kHalfWarp, kChannels - 1)];

    for (Round round = hits.next(); round.count > 0; round = hits.next()) {
        const Hit hit(args, round, begin, back.walk.ray);
        __align__(16) float features[kChannels];
        hit.read_features(args, features);
        float v_weight = 0.f;
        SPLAT_UNROLL
        for (int c = 0; c < kChannels; ++c) v_weight += v_blended[c] * features[c];
        back.walk.sums.transmittance /= exclusive_scan(1.f - hit.alpha, Multiply{}, 1.f);

        // A step with nothing behind it gives the splat's own term of `behind`. The compiler drops the rest of it.
        WalkBack<float> alone = back;
        alone.behind = 0.f;
        Splat<float> unused{}, v_splat{};
        blend_vjp<Lidar>(hit.splat, hit.place, hit.alpha, v_weight, alone, unused);
        back.behind += exclusive_scan(alone.behind, Add{}, 0.f);
        const float weight = blend_vjp<Lidar>(hit.splat, hit.place, hit.alpha, v_weight, back, v_splat);
        add_gradients(args, hit, v_splat, weight, v_channel);

        back.walk.sums.transmittance = __shfl_sync(kWholeWarp, back.walk.sums.transmittance, kWarp - 1);
        back.behind = __shfl_sync(kWholeWarp, back.behind, kWarp - 1);
    }
}

// The most that fit a multiprocessor without spills.
constexpr int kResidentBlocks = 5;

// Both kernels take any number of blocks.
extern "C" __global__ void __launch_bounds__(kRayBlock, kResidentBlocks) blend_rays_forward(const BlendArgs args) {
    for_each_ray(args.view, [&](int tile, int slot) { blend_ray(args, tile, slot); });
}

extern "C" __global__ void __launch_bounds__(kRayBlock, kResidentBlocks) blend_rays_backward(const BlendArgs args) {
    for_each_ray(args.view, [&](int tile, int slot) { blend_ray_back(args, tile, slot); });
}

}  // namespace splatad
