// Reads a ray's hits: the splats of its tile's list that it meets. `BlendArgs::hits` has a bit for each pair of the
// lists and each ray of that pair's tile. A word holds 32 pairs, so it may span several lists.
#pragma once

#include "../arguments.h"
#include "warp.cuh"

namespace splatad {

// The position of the set bit that has `rank` set bits below it.
SPLAT_FN int nth_set_bit(unsigned word, int rank) {
    int position = 0;
    SPLAT_UNROLL
    for (int step = kWarp / 2; step > 0; step /= 2)
        if (__popc(word & ((1u << (position + step)) - 1)) <= rank) position += step;
    return position;
}

// A hit for each of the first `count` lanes. The others repeat the last, so that all have a splat to read.
struct Round {
    int count;
    int pair;
};

// The warp holds 32 words of the ray's column, one to a lane, and deals their set bits out to its lanes in order.
// Every lane must make each call, for the same ray.
template <bool kFarToNear>
class HitReader {
  public:
    // Reads the pairs from `begin` up to `end`.
    SPLAT_FN HitReader(const BlendArgs& args, int slot, int begin, int end)
        : column(args.hits + slot), stride(args.view.tile_rays), first(begin), last(end - 1),
          words(begin < end ? last / kWarp - first / kWarp + 1 : 0) {}

    // Only the ray's last round has fewer than 32 hits. After that there are none.
    SPLAT_FN Round next() {
        Round round{0, 0};
        while (round.count < kWarp && (dealt < held || read < words)) {
            if (dealt == held) read_words();
            if (dealt == held) continue;
            const int pair = pair_of(at_most(dealt + lane_id() - round.count, held - 1));
            if (lane_id() >= round.count) round.pair = pair;
            const int taken = at_most(held - dealt, kWarp - round.count);
            round.count += taken;
            dealt += taken;
        }
        return round;
    }

  private:
    const int* const column;
    const int stride, first, last, words;
    int read = 0;             // words so far, in whole warps
    int held = 0, dealt = 0;  // set bits in the warp's words
    unsigned word = 0;        // this lane's
    int running_count = 0;    // set bits in the words up to and including this lane's

    SPLAT_FN int row_of(int index) const { return kFarToNear ? last / kWarp - index : first / kWarp + index; }

    SPLAT_FN void read_words() {
        const int index = read + lane_id(), row = row_of(index);
        word = index < words ? column[(long long)row * stride] : 0;
        if (row == first / kWarp) word &= kWholeWarp << (first % kWarp);
        if (row == last / kWarp) word &= kWholeWarp >> (kWarp - 1 - last % kWarp);
        running_count = inclusive_scan(__popc(word), Add{});
        held = __shfl_sync(kWholeWarp, running_count, kWarp - 1);
        dealt = 0;
        read += kWarp;
    }

    // The hit that follows `rank` others in the warp's words. Bisection finds the lane that holds it.
    SPLAT_FN int pair_of(int rank) const {
        int holder = 0;
        SPLAT_UNROLL
        for (int step = kWarp / 2; step > 0; step /= 2)
            if (__shfl_sync(kWholeWarp, running_count, holder + step - 1) <= rank) holder += step;
        const unsigned bits = __shfl_sync(kWholeWarp, word, holder);
        const int later = __shfl_sync(kWholeWarp, running_count, holder) - 1 - rank;  // hits after it in that word
        return row_of(read - kWarp + holder) * kWarp + nth_set_bit(bits, kFarToNear ? later : __popc(bits) - 1 - later);
    }
};

}  // namespace splatad
