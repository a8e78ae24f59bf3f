// The tiles that a splat touches on the CPU, a tile to a lane. cuda/bin.cu finds the same ones.
#pragma once

#include <vector>

#include "rows.h"

#include "../math/camera.h"
#include "../math/lidar.h"

namespace splatad {

// A finder takes this many splats through each of its steps before the next, so that the processor overlaps them.
constexpr int kSplatsAtOnce = 32;

template <class Sensor>
struct TileFinder;

// Covers the rectangle around the splat with blocks of tiles.
template <>
struct TileFinder<Camera> {
    static constexpr int kAcross = kLanes >= 8 ? 4 : kLanes >= 4 ? 2 : 1, kDown = kLanes / kAcross;

    const Camera camera;
    Lanes across, down;

    explicit TileFinder(const View& view) : camera(view) {
        for (int lane = 0; lane < kLanes; ++lane) across.v[lane] = lane % kAcross, down.v[lane] = lane / kAcross;
    }

    template <class Visit>
    SPLAT_FN void for_each_pair(const Splat<float>* splats, int count, Visit visit) const {
        TileRange ranges[kSplatsAtOnce];
        uint64_t first_blocks[kSplatsAtOnce];
        for (int k = 0; k < count; ++k) ranges[k] = camera.tiles_around(splats[k]);
        for (int k = 0; k < count; ++k) first_blocks[k] = block(splats[k], ranges[k], ranges[k].left, ranges[k].top);
        for (int k = 0; k < count; ++k) {
            const TileRange& range = ranges[k];
            for (int top = range.top; top <= range.bottom; top += kDown) {
                for (int left = range.left; left <= range.right; left += kAcross) {
                    const bool first = top == range.top && left == range.left;
                    for_each_bit(first ? first_blocks[k] : block(splats[k], range, left, top), [&](int lane) {
                        visit(k, (top + lane / kAcross) * camera.view.columns + left + lane % kAcross);
                    });
                }
            }
        }
    }

    SPLAT_FN uint64_t block(const Splat<float>& s, const TileRange& range, int left, int top) const {
        const Lanes column = across + float(left), row = down + float(top);
        const Mask inside = (column <= float(range.right)) & (row <= float(range.bottom));
        return bits(inside & touches<false>(s, camera.tile_box(column, row)));
    }
};

// Keeps the view's boxes a field to an array, so that neighbouring rows or tiles load as one vector.
template <>
struct TileFinder<Lidar> {
    static constexpr int kStepsPerTile = 2;

    const int rows, columns, steps;
    const float* const boxes;
    std::vector<float> by_field[kFields<Box>];
    float least_azimuth, steps_per_radian;
    std::vector<int> first_columns;  // by row and by even steps of azimuth: the first tile that does not end before

    explicit TileFinder(const View& view)
        : rows(view.rows), columns(view.columns), steps(kStepsPerTile * columns), boxes(view.boxes + kFields<Box>) {
        for (int i = 0; i < kFields<Box>; ++i) {
            by_field[i].resize(rows + rows * columns + kLanes);
            for (int box = 0; box < rows + rows * columns; ++box) by_field[i][box] = boxes[box * kFields<Box> + i];
        }
        const Box<float> sweep = load<Box>(view.boxes, 0);
        least_azimuth = sweep.middle.x - sweep.half.x, steps_per_radian = steps / (2.f * sweep.half.x);
        for (int row = 0; row < rows; ++row) {
            const auto ends_at = [&](int column) {
                const Box<float> tile = load<Box>(boxes, rows + row * columns + column);
                return step_at(tile.middle.x + tile.half.x);
            };
            for (int step = 0, column = 0; step < steps; ++step) {
                while (column + 1 < columns && ends_at(column) < step) ++column;
                first_columns.push_back(column);
            }
        }
    }

    SPLAT_FN int step_at(float azimuth) const {
        return int(clamp((azimuth - least_azimuth) * steps_per_radian, 0.f, steps - 1.f));
    }

    SPLAT_FN Box<Lanes> boxes_from(int first) const {
        Box<Lanes> all;
        SPLAT_UNROLL
        for (int i = 0; i < kFields<Box>; ++i) fields(all)[i] = load_first(&by_field[i][first]);
        return all;
    }

    static SPLAT_FN uint64_t first_lanes(int count) { return kAllLanes >> (kLanes - std::min(count, kLanes)); }

    // The search for one splat in one row.
    struct Search {
        int k, row, column;
        Vec2<float> span;
        uint64_t met;
        bool unfinished;
    };

    template <class Visit>
    SPLAT_FN void for_each_pair(const Splat<float>* splats, int count, Visit visit) const {
        Vec2<float> sizes[kSplatsAtOnce];
        for (int k = 0; k < count; ++k) sizes[k] = extent(splats[k]);
        for (int first = 0; first < rows; first += kLanes) {
            const Box<Lanes> bands = boxes_from(first);
            Search searches[kSplatsAtOnce * kLanes], *end = searches;
            for (int k = 0; k < count; ++k) {
                const uint64_t met = bits(Lidar::meets_band(splats[k], sizes[k], bands)) & first_lanes(rows - first);
                for_each_bit(met, [&](int lane) { end->k = k, end++->row = first + lane; });
            }
            for (Search* s = searches; s < end; ++s) {
                s->span = Lidar::azimuths_in_band(splats[s->k], sizes[s->k], load<Box>(boxes, s->row));
                s->column = first_columns[size_t(s->row) * steps + step_at(s->span.x)];
            }
            for (Search* s = searches; s < end; ++s) test(splats[s->k], *s);
            for (Search* s = searches; s < end; ++s) {
                for (;; s->column += kLanes, test(splats[s->k], *s)) {
                    for_each_bit(s->met, [&](int lane) { visit(s->k, s->row * columns + s->column + lane); });
                    if (!s->unfinished) break;
                }
            }
        }
    }

    // A vector of tiles from the search's column on.
    SPLAT_FN void test(const Splat<float>& splat, Search& s) const {
        const Box<Lanes> tiles = boxes_from(rows + s.row * columns + s.column);
        const uint64_t begun = bits(tiles.middle.x - tiles.half.x <= s.span.y) & first_lanes(columns - s.column);
        s.met = begun & bits((tiles.middle.x + tiles.half.x >= s.span.x) & touches<true>(splat, tiles));
        s.unfinished = begun == kAllLanes;
    }
};

}  // namespace splatad
