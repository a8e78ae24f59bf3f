// Blending splat by splat on the CPU, for pictures that need few sums and no gradient. The picture is cut into bands
// whose sums stay in the cache. A band sorts its splats and draws each onto the blocks of pixels around it, a vector to
// a block, so there are no lists of tiles. A bit for each block lets a splat that is hidden cost next to nothing.
//
// A `Picture` gives:
//   width, height, count      its size, and the number of its splats
//   splats(index)             the splats index(lane), with a `depth`; prefetch(index) asks for one ahead of time
//   around(splats)            their TexelRange
//   stamp_of(splats)          what drawing needs of them, as a `Stamp<Lanes>`
//   log_alpha(stamp, x, y)    of one splat at the pixels of a block
//   Block                     the sums of a block, with start(), and add(stamp, alpha) that returns the open pixels
//   clear(top, bottom)        writes rows as if no splat met them
//   write(block, place)       writes a block
#pragma once

#include <limits>
#include <new>
#include <vector>

#include "sort.h"
#include "words.h"

#include "../math/texels.h"

namespace splatad::bands {

// A tile is 8 × 8 blocks, and a band is a row of tiles.
constexpr int kBlockWidth = kLanes >= 8 ? 4 : kLanes >= 4 ? 2 : 1, kBlockHeight = kLanes / kBlockWidth;
constexpr int kTileWidth = 8 * kBlockWidth, kBandHeight = 8 * kBlockHeight;

// Where a block lies in a picture.
struct BlockPlace {
    int left, top, width, height;

    SPLAT_FN void set(float* plane, const Lanes& values) const {
        const float* from = reinterpret_cast<const float*>(&values);
        float* to = plane + (long long)top * width + left;
        const bool whole = left + kBlockWidth <= width && top + kBlockHeight <= height;
        for (int y = 0; y < kBlockHeight; ++y) {
            if (whole) std::memcpy(to + y * width, from + y * kBlockWidth, kBlockWidth * sizeof(float));
            for (int x = 0; !whole && top + y < height && x < std::min(kBlockWidth, width - left); ++x)
                to[y * width + x] = from[y * kBlockWidth + x];
        }
    }
};

// A splat in a band's list. As numbers, they sort by depth and then by index.
using Member = uint64_t;

SPLAT_FN Member member_of(float depth, int index) {
    const int32_t bits = __builtin_bit_cast(int32_t, depth);
    return Member(uint32_t(bits ^ (bits >> 31 | INT32_MIN))) << 32 | uint32_t(index);
}

// A radix sort of members that are in the order of their indices. Returns which of the two arrays holds the result.
inline const Member* sort_members(Member* members, Member* spare, int count) {
    if (count < 64) return std::sort(members, members + count), members;
    uint32_t least = ~0u, most = 0;
    for (int i = 0; i < count; ++i)
        least = std::min(least, uint32_t(members[i] >> 32)), most = std::max(most, uint32_t(members[i] >> 32));
    // Three digits, each a third of the bits in which the depths differ.
    const int bits = (34 - __builtin_clz((most - least) | 1)) / 3, values = 1 << bits;
    const auto digit = [=](Member member, int place) {
        return (uint32_t(member >> 32) - least) >> place * bits & (values - 1);
    };
    int starts[3][2048];
    for (int place = 0; place < 3; ++place) std::fill_n(starts[place], values, 0);
    for (int i = 0; i < count; ++i)
        for (int place = 0; place < 3; ++place) ++starts[place][digit(members[i], place)];
    for (int place = 0; place < 3; ++place, std::swap(members, spare)) {
        for (int value = 0, total = 0; value < values; ++value) total += std::exchange(starts[place][value], total);
        // In runs, so that no load has to wait for the address of a member's store.
        for (int first = 0; first < count; first += 64) {
            int to[64];
            const int run = std::min(64, count - first);
            for (int i = 0; i < run; ++i) to[i] = digit(members[first + i], place);
            for (int i = 0; i < run; ++i) to[i] = starts[place][to[i]]++;
            for (int i = 0; i < run; ++i) spare[to[i]] = members[first + i];
        }
    }
    return members;
}

// The splats that reach each band.
struct Lists {
    std::vector<int> starts;
    Buffer<Member> members;
    int longest = 0;

    int length(int band) const { return starts[band + 1] - starts[band]; }

    template <class Picture>
    Lists(const Picture& picture, int bands, int threads) : starts(bands + 1) {
        struct Reach {
            float depth;
            int first, end;
        };
        const Buffer<Reach> reaches = uninitialised<Reach>(size_t(picture.count) + kLanes);
        const auto start_of = [&](int slice) {
            return slice == threads ? picture.count : slice_start(picture.count / kLanes, slice, threads) * kLanes;
        };
        std::vector<int> places(size_t(threads) * bands);
#pragma omp parallel for num_threads(threads)
        for (int slice = 0; slice < threads; ++slice) {
            for (int at = start_of(slice), end = start_of(slice + 1); at < end; at += kLanes) {
                const auto splats = picture.splats([&](int lane) { return std::min(at + lane, end - 1); });
                const TexelRange<Lanes> range = picture.around(splats);
                const Words first = to_word(range.top) / kBandHeight, last = to_word(range.bottom) / kBandHeight;
                const Words beyond = select_word(range.is_filled(), last + 1, first);
                for (int lane = 0; lane < kLanes; ++lane)
                    reaches[at + lane] = {splats.depth.v[lane], int(first[lane]), int(beyond[lane])};
            }
            for (int k = start_of(slice), end = start_of(slice + 1); k < end; ++k)
                for (int band = reaches[k].first; band < reaches[k].end; ++band) ++places[slice * bands + band];
        }
        const long long total = counts_to_places(places, threads, bands);
        if (total > std::numeric_limits<int>::max()) throw std::bad_alloc();
        std::copy_n(places.begin(), bands, starts.begin());
        starts[bands] = int(total), members = uninitialised<Member>(total);
        for (int band = 0; band < bands; ++band) longest = std::max(longest, length(band));
#pragma omp parallel for num_threads(threads)
        for (int slice = 0; slice < threads; ++slice)
            for (int k = start_of(slice), end = start_of(slice + 1); k < end; ++k)
                for (int band = reaches[k].first; band < reaches[k].end; ++band)
                    members[places[slice * bands + band]++] = member_of(reaches[k].depth, k);
    }
};

// The places of the bits that are set in each byte.
struct SetBits {
    unsigned places[256][8] = {};

    constexpr SetBits() {
        for (int byte = 0; byte < 256; ++byte)
            for (int bit = 0, found = 0; bit < 8; ++bit)
                if (byte >> bit & 1) places[byte][found++] = bit;
    }
};

alignas(32) inline constexpr SetBits kSetBits;
using Eight = unsigned __attribute__((vector_size(32)));

// One thread's band. Meetings of a splat and a block are listed first and worked off together, in short loops whose
// branches a processor can foresee.
template <class Picture>
class Band {
  public:
    Band(const Picture& p, int longest)
        : picture(p),
          tiles((p.width + kTileWidth - 1) / kTileWidth),
          spare(uninitialised<Member>(longest)),
          blocks(uninitialised<Block>(64 * size_t(tiles))),
          xs(uninitialised<Lanes>(8 * size_t(tiles))),
          open(tiles),
          started(tiles) {
        Lanes across;
        for (int lane = 0; lane < kLanes; ++lane) across.v[lane] = lane % kBlockWidth + 0.5f;
        for (int column = 0; column < 8 * tiles; ++column) xs[column] = across + float(column * kBlockWidth);
    }

    void render(int band, Member* members, int count) {
        top = band * kBandHeight;
        picture.clear(top, std::min(top + kBandHeight, picture.height));
        if (!count) return;
        for (int row = 0; row < 8; ++row)
            for (int lane = 0; lane < kLanes; ++lane)
                ys[row].v[lane] = top + row * kBlockHeight + lane / kBlockWidth + 0.5f;
        std::fill(open.begin(), open.end(), ~0ull);
        std::fill(started.begin(), started.end(), 0);
        const Member* order = sort_members(members, spare.get(), count);
        for (int first = 0; first < count; first += kStaged) draw(order + first, count - first);
        for (int tile = 0; tile < tiles; ++tile) {
            for (int block = 0; started[tile] && block < 64; ++block) {
                const int x = tile * kTileWidth + block % 8 * kBlockWidth, y = top + block / 8 * kBlockHeight;
                if (x < picture.width && y < picture.height)
                    picture.write(blocks[64 * tile + block], BlockPlace{x, y, picture.width, picture.height});
            }
        }
    }

  private:
    using Block = typename Picture::Block;
    template <class T>
    using Stamp = typename Picture::template Stamp<T>;
    static constexpr int kStaged = 32, kMeetings = 192, kStampFloats = sizeof(Stamp<float>) / sizeof(float);

    // Draws the next splats, of which `left` remain.
    void draw(const Member* order, int left) {
        const int count = std::min(kStaged, left);
        for (int k = count; k < std::min(2 * kStaged, left); ++k) picture.prefetch(int(uint32_t(order[k])));
        Words firsts[kStaged / kLanes], lasts[kStaged / kLanes], highs[kStaged / kLanes], lows[kStaged / kLanes];
        uint64_t todo = 0;
        for (int at = 0, i = 0; at < count; at += kLanes, ++i) {
            const auto splats =
                picture.splats([&](int lane) { return int(uint32_t(order[std::min(at + lane, count - 1)])); });
            const Stamp<Lanes> stamps = picture.stamp_of(splats);
            store_rows<kStampFloats>(reinterpret_cast<const Lanes*>(&stamps), [&](int lane) {
                return reinterpret_cast<float*>(staged + at + lane);
            });
            TexelRange<Lanes> range = picture.around(splats);
            range.top = max(range.top - float(top), 0.f);
            range.bottom = min(range.bottom - float(top), kBandHeight - 1.f);
            firsts[i] = to_word(range.left) / kBlockWidth, lasts[i] = to_word(range.right) / kBlockWidth;
            highs[i] = to_word(range.top) / kBlockHeight, lows[i] = to_word(range.bottom) / kBlockHeight;
            todo |= bits(range.is_filled()) << at;
        }
        int listed = 0;
        for_each_bit(todo & ((1ull << count) - 1), [&](unsigned k) SPLAT_LAMBDA {
            const auto own = [&](const Words* all) { return int(all[k / kLanes][k % kLanes]); };
            const int first = own(firsts), last = own(lasts);
            const uint64_t rows = 0x0101010101010101ull << 8 * own(highs) & ~0ull >> 8 * (7 - own(lows));
            for (int tile = first >> 3; tile <= last >> 3; ++tile) {
                const unsigned columns =
                    0xffu << std::max(first - 8 * tile, 0) & 0xffu >> std::max(8 * tile + 7 - last, 0);
                if (!started[tile]) start(tile);
                listed = list(open[tile] & rows * columns, 64 * tile * kStaged + k, listed);
                if (listed >= kMeetings) meet(std::exchange(listed, 0));
            }
        });
        meet(listed);
    }

    void start(int tile) {
        started[tile] = 1;
        for (int block = 0; block < 64; ++block) blocks[64 * tile + block].start();
    }

    // Writes a whole row of blocks at a time, and four rows whether there are so many or not. The next row overwrites
    // the excess.
    SPLAT_FN int list(uint64_t met, unsigned first, int listed) {
        if (!met) return listed;
        const int skipped = __builtin_ctzll(met) & 56;
        met >>= skipped, first += skipped * kStaged;
        do {
            SPLAT_UNROLL
            for (int row = 0; row < 4; ++row, met >>= 8, first += 8 * kStaged) {
                Eight blocks_met;
                std::memcpy(&blocks_met, kSetBits.places[met & 255], sizeof(Eight));
                blocks_met = blocks_met * kStaged + first;
                std::memcpy(meetings + listed, &blocks_met, sizeof(Eight));
                listed += __builtin_popcount(met & 255);
            }
        } while (met);
        return listed;
    }

    __attribute__((noinline)) void meet(int count) {
        const Picture own = picture;  // a copy, which no store to a block can alias
        const Lanes* const columns = xs.get();
        Block* const sums = blocks.get();
        uint64_t* const flags = open.data();
        for (int i = 0; i < count; ++i) {
            const unsigned block = meetings[i] / kStaged;
            const Lanes &x = columns[block / 64 * 8 + block % 8], &y = ys[block / 8 % 8];
            alphas[i] = own.log_alpha(staged[meetings[i] % kStaged], x, y);
        }
        for (int i = 0; i < count; ++i) alphas[i] = alpha_from_log(alphas[i]);
        for (int i = 0; i < count; ++i) {
            const unsigned block = meetings[i] / kStaged;
            if (!any(sums[block].add(staged[meetings[i] % kStaged], alphas[i])))
                flags[block / 64] &= ~(1ull << block % 64);
        }
    }

    const Picture& picture;
    const int tiles;
    int top;
    Buffer<Member> spare;
    Buffer<Block> blocks;
    Buffer<Lanes> xs;
    std::vector<uint64_t> open;  // a bit for each block in which some pixel still takes splats
    std::vector<int> started;
    Lanes ys[8], alphas[kMeetings + 64];
    Stamp<float> staged[kStaged];
    unsigned meetings[kMeetings + 72];  // a block and a staged splat
};

template <class Picture>
void render(const Picture& picture, int threads) {
    const int count = (picture.height + kBandHeight - 1) / kBandHeight;
    threads = std::min({threads, count, 1 + picture.count / 1024});
    const Lists lists(picture, count, threads);
    std::vector<std::unique_ptr<Band<Picture>>> own;  // an exception must not leave a parallel region
    for (int thread = 0; thread < threads; ++thread) own.emplace_back(new Band<Picture>(picture, lists.longest));
    int next = 0;
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; ++thread)
        for (int band; (band = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < count;)
            own[thread]->render(band, lists.members.get() + lists.starts[band], lists.length(band));
}

}  // namespace splatad::bands
