// Between records, which lie in memory as rows, and vectors, which hold one field of a row in each lane.
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include "lanes.h"

namespace splatad {

// The first `count` lanes, from 0 to all. No memory beyond them is touched, and the other lanes load as 0.
SPLAT_FN Lanes load_first(const float* from, int count = kLanes) {
    Floats values{};
    if (count == kLanes) return std::memcpy(&values, from, sizeof(values)), values;
#if defined(__AVX512F__)
    // A load fetches every cache line that it spans, masked or not.
    if (count <= 4) values = _mm512_zextps128_ps512(_mm_maskz_loadu_ps((1u << count) - 1, from));
    else values = _mm512_maskz_loadu_ps((1u << count) - 1, from);
#elif defined(__AVX2__)
    values = _mm256_maskload_ps(from, __m256i(Mask{0, 1, 2, 3, 4, 5, 6, 7} < count));
#else
    for (int lane = 0; lane < count; ++lane) values[lane] = from[lane];
#endif
    return values;
}

SPLAT_FN void store_first(float* to, Lanes x, int count = kLanes) {
    if (count == kLanes) return void(std::memcpy(to, &x, sizeof(x)));
#if defined(__AVX512F__)
    if (count <= 4) _mm_mask_storeu_ps(to, (1u << count) - 1, _mm512_castps512_ps128(x.v));
    else _mm512_mask_storeu_ps(to, (1u << count) - 1, x.v);
#elif defined(__AVX2__)
    // In pieces, since a masked store takes some processors a dozen cycles.
    __m128 part = _mm256_castps256_ps128(x.v);
    if (count & 4) _mm_storeu_ps(to, part), part = _mm256_extractf128_ps(x.v, 1), to += 4;
    if (count & 2) std::memcpy(to, &part, 2 * sizeof(float)), part = _mm_movehl_ps(part, part), to += 2;
    if (count & 1) *to = part[0];
#else
    for (int lane = 0; lane < count; ++lane) to[lane] = x.v[lane];
#endif
}

template <int kFrom, size_t... kLane>
SPLAT_FN Lanes zip(Lanes a, Lanes b, std::index_sequence<kLane...>) {
    return Floats{(kLane % 2 ? b.v : a.v)[kFrom + kLane / 2]...};
}

// The lanes of a and b in turn, from their lower or their upper halves.
template <bool kUpper>
SPLAT_FN Lanes zip(Lanes a, Lanes b) {
    return zip<kUpper * kLanes / 2>(a, b, std::make_index_sequence<kLanes>());
}

SPLAT_FN void transpose(Lanes (&square)[kLanes]) {
    SPLAT_UNROLL
    for (int round = 1; round < kLanes; round *= 2) {
        Lanes zipped[kLanes];
        SPLAT_UNROLL
        for (int i = 0; i < kLanes / 2; ++i) {
            zipped[2 * i] = zip<false>(square[i], square[i + kLanes / 2]);
            zipped[2 * i + 1] = zip<true>(square[i], square[i + kLanes / 2]);
        }
        SPLAT_UNROLL
        for (int i = 0; i < kLanes; ++i) square[i] = zipped[i];
    }
}

// Lane i gets the sum over the lanes of vector(first + i).
template <int kCount = kLanes, class Vector>
SPLAT_FN Lanes lane_sums(Vector vector, int first) {
    if constexpr (kCount == 1) {
        return vector(first);
    } else {
        const Lanes a = lane_sums<kCount / 2>(vector, first);
        const Lanes b = lane_sums<kCount / 2>(vector, first + kLanes / kCount);
        return zip<false>(a, b) + zip<true>(a, b);
    }
}

SPLAT_FN float lane_max(Lanes x) {
    SPLAT_UNROLL
    for (int round = 1; round < kLanes; round *= 2) x = max(zip<false>(x, x), zip<true>(x, x));
    return x.v[0];
}

SPLAT_FN void prefetch_row(const float* rows, long long row, int width) {
    __builtin_prefetch(rows + row * width);
    __builtin_prefetch(rows + row * width + (width <= 4 ? 3 : 15));
}

// Each lane takes the `count` floats at row(lane). Columns from there to kColumns become 0.
template <int kColumns, class Row>
SPLAT_FN void load_rows(Lanes* columns, Row row, int count = kColumns) {
    SPLAT_UNROLL
    for (int first = 0; first < kColumns; first += kLanes) {
        Lanes square[kLanes];
        SPLAT_UNROLL
        for (int lane = 0; lane < kLanes; ++lane)
            square[lane] = load_first(row(lane) + first, std::clamp(count - first, 0, kLanes));
        transpose(square);
        SPLAT_UNROLL
        for (int i = 0; i < kLanes; ++i)
            if (first + i < kColumns) columns[first + i] = square[i];
    }
}

// The reverse. A lane whose row is null is left out.
template <int kColumns, class Row>
SPLAT_FN void store_rows(const Lanes* columns, Row row, int count = kColumns) {
    SPLAT_UNROLL
    for (int first = 0; first < kColumns; first += kLanes) {
        Lanes square[kLanes];
        SPLAT_UNROLL
        for (int i = 0; i < kLanes; ++i) square[i] = first + i < kColumns ? columns[first + i] : Lanes(0.f);
        transpose(square);
        SPLAT_UNROLL
        for (int lane = 0; lane < kLanes; ++lane)
            if (float* to = row(lane)) store_first(to + first, square[lane], std::clamp(count - first, 0, kLanes));
    }
}

// Row index(lane) of an array whose rows are the first kCount fields of a record.
template <template <class> class Record, int kCount = kFields<Record>, class Index>
SPLAT_FN Record<Lanes> gather(const float* rows, Index index) {
    Record<Lanes> all;
    load_rows<kCount>(fields(all), [&](int lane) { return rows + (long long)index(lane) * kCount; });
    SPLAT_UNROLL
    for (int i = kCount; i < kFields<Record>; ++i) fields(all)[i] = 0.f;
    return all;
}

template <template <class> class Record>
SPLAT_FN Record<Lanes> gather(const Record<float> (&records)[kLanes]) {
    return gather<Record>(fields(records[0]), [](int lane) { return lane; });
}

template <template <class> class Record>
SPLAT_FN Record<Lanes> broadcast(const Record<float>& one) {
    Record<Lanes> all;
    SPLAT_UNROLL
    for (int i = 0; i < kFields<Record>; ++i) fields(all)[i] = fields(one)[i];
    return all;
}

template <template <class> class Record>
SPLAT_FN Record<float> get_lane(const Record<Lanes>& all, int lane) {
    Record<float> one;
    SPLAT_UNROLL
    for (int i = 0; i < kFields<Record>; ++i) fields(one)[i] = fields(all)[i].v[lane];
    return one;
}

}  // namespace splatad
