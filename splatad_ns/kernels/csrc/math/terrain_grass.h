// Grass: the ground raised by noise that tapers with height. Each small cell has one blade, so a ray steps from cell
// to cell and misses none. There are two octaves, and each sinks into the ground as it becomes too fine to see.
#pragma once

#include "terrain_sheet.h"

namespace splatad::terrain {

constexpr float kFinestBlades = 0.035f, kCoarsestBlades = 0.1f;  // metres between them
constexpr int kMostBladeCells = 96;

// The grass's share of a sheet's nodes, as a sheet of its own.
SPLAT_FN Sheet lawn_of(const TerrainArgs& args, int id, const Sheet& sheet) {
    Parabola columns[3];
    SPLAT_UNROLL
    for (int i = 0; i < 3; ++i) {
        const auto is_grass = [&](int node) {
            return float(packet_of(args, node_of(args, id, node)).kind == float(kGrass));
        };
        columns[i] = spline(is_grass(i), is_grass(i + 3), is_grass(i + 6));
    }
    return {spline(columns[0].a, columns[1].a, columns[2].a), spline(columns[0].b, columns[1].b, columns[2].b),
            spline(columns[0].c, columns[1].c, columns[2].c), sheet.per_metre, 0.f, 1.f, true};
}

template <class T>
SPLAT_FN void march_blades(const TerrainArgs& args, const Packet<float>& packet, const Sheet& sheet, const Sheet& lawn,
                           float pitch, const Beam<T>& ray, const Span<T>& span, T limit, MaskOf<T> active, Hit<T>& hit,
                           T& steps) {
    // The 0.01 keeps a spacing such as 0.25 off a tie, which a GPU's approximate division might break the other way.
    const float cells = max(round(2.f * packet.radius / pitch + 0.01f), 1.f), side = 2.f * packet.radius / cells;
    const float tallest = kGrassHeight * (0.45f + 0.55f * pitch / kCoarsestBlades);
    const Vec3<float> lean = wind_of(args) * (0.2f * side * (0.5f + gust_at(args, packet.position)));
    const unsigned seed = to_word(packet.seed) + to_word(cells);
    const T flatness = 1.f / (ray.direction.x * ray.direction.x + ray.direction.y * ray.direction.y + 1e-12f);
    const T east = select(ray.inverse.x > 0.f, T(0.5f * side), T(-0.5f * side));
    const T north = select(ray.inverse.y > 0.f, T(0.5f * side), T(-0.5f * side));
    T t = span.enter;
    active = active & (width_at(args, t) < 0.6f * pitch);
    for (int step = 0; step < kMostBladeCells; ++step) {
        active = active & (t <= min(span.leave, min(limit, hit.distance)));
        if (!any(active)) break;
        steps = steps + select(active, T(1.f), T(0.f));
        const Vec3<T> p = point_at(ray, t + 0.01f * side);
        const T i = round_down((p.x + packet.radius) * (1.f / side));
        const T j = round_down((p.y + packet.radius) * (1.f / side));
        const T x = (i + 0.5f) * side - packet.radius, y = (j + 0.5f) * side - packet.radius;
        const T exit = min((x + east - ray.origin.x) * ray.inverse.x, (y + north - ray.origin.y) * ray.inverse.y);

        // The ray passes the blade where it is nearest to its root in plan.
        const WordOf<T> word = hash(i, j, seed), more = scramble(word);
        const T dx = x + 0.2f * side * draw(word, 0) - ray.origin.x;
        const T dy = y + 0.2f * side * draw(word, 1) - ray.origin.y;
        const T nearest = (dx * ray.direction.x + dy * ray.direction.y) * flatness;
        const T grown = ramp(width_at(args, nearest), 0.6f * pitch, 0.2f * pitch);
        const T height = tallest * (0.65f + 0.35f * draw(word, 2)) * grown * ramp(height_at(lawn, x, y), 0.45f, 0.9f);
        const T rise = (ray.origin.z + ray.direction.z * nearest - height_at(sheet, x, y)) / (height + 1e-6f);
        const T bend = rise * rise, taper = min(0.2f * side, 0.004f + width_at(args, nearest) * 0.4f) * (1.f - bend);
        const T off_x = dx + (lean.x + 0.3f * side * draw(more, 0)) * bend - ray.direction.x * nearest;
        const T off_y = dy + (lean.y + 0.3f * side * draw(more, 1)) * bend - ray.direction.y * nearest;
        const T aside = off_x * ray.direction.y - off_y * ray.direction.x;
        const MaskOf<T> met = (rise > 0.f) & (rise < 1.f) & (aside * aside * flatness < taper * taper) &
                              (nearest >= t) & (nearest <= span.leave) & (nearest < hit.distance);
        const Vec3<T> facing{0.5f * grown * draw(more, 0), 0.5f * grown * draw(more, 1), 1.f};
        take(hit, active & met, {nearest, facing, float(kBlade), grown * (0.4f * draw(more, 2) + 1.2f * rise - 0.5f)});
        t = max(exit, t + 0.01f * side);
    }
}

// Adds the blades that stand before `hit`.
template <class T>
SPLAT_FN void march_grass(const TerrainArgs& args, int id, const Packet<float>& packet, const Sheet& sheet,
                          const Beam<T>& ray, Span<T> span, T limit, MaskOf<T> active, Hit<T>& hit, T& steps) {
    span = inside(span, ray, cell_of(sheet, kGrassHeight));
    active = active & (span.enter <= span.leave) & (width_at(args, span.enter) < 0.6f * kCoarsestBlades);
    if (!any(active)) return;
    const Sheet lawn = lawn_of(args, id, sheet);
    for (int octave = 0; octave < 2; ++octave) {
        const float pitch = octave ? kFinestBlades : kCoarsestBlades;
        march_blades(args, packet, sheet, lawn, pitch, ray, span, limit, active, hit, steps);
    }
}

}  // namespace splatad::terrain
