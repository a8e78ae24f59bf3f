// Ground, roofs and walls. Rays are given relative to the packet's position.
//
// A sheet's packets lie on a square lattice. Each star is webbed over its own cell by the quadratic B-spline through
// its nine heights, so it meets the stars around it with the same height and slope.
#pragma once

#include "terrain_packet.h"

namespace splatad::terrain {

constexpr float kSheetThickness = 0.3f;
constexpr float kGrassHeight = 0.14f;
constexpr int kSheetSteps = 3, kSheetRefinements = 2;

// a + b u + c u²
struct Parabola {
    float a, b, c;
};

// The B-spline of three values, for u from −½ to ½.
SPLAT_FN Parabola spline(float before, float own, float after) {
    return {0.125f * (before + after) + 0.75f * own, 0.5f * (after - before), 0.5f * (before + after) - own};
}

template <class T>
SPLAT_FN T value_at(const Parabola& p, T u) {
    return p.a + u * (p.b + u * p.c);
}

// The weight in it of value 0, 1 or 2.
template <class T>
SPLAT_FN T spline_weight(int index, T u) {
    return value_at(spline(index == 0, index == 1, index == 2), u);
}

// A sheet's neighbours run by rows from the south-west, so with itself they make nine nodes.
SPLAT_FN int node_of(const TerrainArgs& args, int id, int node) {
    return node == 4 ? id : neighbour_of(args, id, node - (node > 4));
}

// Its height is a(u) + b(u) v + c(u) v², where u and v are x and y in cells.
struct Sheet {
    Parabola a, b, c;
    float per_metre, lowest, highest;
    bool grassy;
};

SPLAT_FN Sheet sheet_of(const TerrainArgs& args, int id, const Packet<float>& packet) {
    Sheet sheet{{}, {}, {}, 0.5f / packet.radius, 0.f, 0.f, false};
    float heights[9];
    SPLAT_UNROLL
    for (int node = 0; node < 9; ++node) {
        const Packet<float> other = packet_of(args, node_of(args, id, node));
        heights[node] = other.position.z - packet.position.z;
        sheet.lowest = min(sheet.lowest, heights[node]);
        sheet.highest = max(sheet.highest, heights[node]);
        sheet.grassy |= other.kind == float(kGrass);
    }
    const Parabola west = spline(heights[0], heights[3], heights[6]);
    const Parabola middle = spline(heights[1], heights[4], heights[7]);
    const Parabola east = spline(heights[2], heights[5], heights[8]);
    sheet.a = spline(west.a, middle.a, east.a);
    sheet.b = spline(west.b, middle.b, east.b);
    sheet.c = spline(west.c, middle.c, east.c);
    return sheet;
}

template <class T>
SPLAT_FN T height_at(const Sheet& sheet, T x, T y) {
    const T u = x * sheet.per_metre, v = y * sheet.per_metre;
    return value_at(sheet.a, u) + v * (value_at(sheet.b, u) + v * value_at(sheet.c, u));
}

template <class T>
SPLAT_FN Vec3<T> normal_at(const Sheet& sheet, T x, T y) {
    const float half = 0.25f / sheet.per_metre;  // a central difference of a parabola is exact
    const T east = height_at(sheet, x + half, y) - height_at(sheet, x - half, y);
    const T north = height_at(sheet, x, y + half) - height_at(sheet, x, y - half);
    return normalised(Vec3<T>{-east, -north, 2.f * half});
}

template <class T>
SPLAT_FN T clearance(const Sheet& sheet, const Beam<T>& ray, T distance) {
    const Vec3<T> p = point_at(ray, distance);
    return p.z - height_at(sheet, p.x, p.y);
}

// The box of a sheet's cell, with room above it.
SPLAT_FN Bounds<float> cell_of(const Sheet& sheet, float headroom) {
    const float half = 0.5f / sheet.per_metre + kOverlap;
    return {{-half, -half, sheet.lowest - kSheetThickness - kOverlap},
            {half, half, sheet.highest + headroom + kOverlap}};
}

// Keeps the side of a roof's edge on which edge.x x + edge.y y ≤ edge.z. All zeros keep everything.
template <class T>
SPLAT_FN void trim(Span<T>& span, Hit<T>& rim, const Beam<T>& ray, const Vec3<float>& edge) {
    if (edge.x == 0.f && edge.y == 0.f) return;
    const T slowness = reciprocal(edge.x * ray.direction.x + edge.y * ray.direction.y);
    const T crossing = (edge.z - edge.x * ray.origin.x - edge.y * ray.origin.y) * slowness;
    const MaskOf<T> enters = (slowness < 0.f) & (crossing > span.enter);
    take(rim, enters, {crossing, {edge.x, edge.y, 0.f}, float(kRim), 0.f});
    span = {select(enters, crossing, span.enter), select(slowness > 0.f, min(span.leave, crossing), span.leave)};
}

// A few even steps bracket the top or the underside, and secants close in on it.
template <class T>
SPLAT_FN Hit<T> march_sheet(const Sheet& sheet, const Packet<float>& packet, const Beam<T>& ray, Span<T> span,
                            MaskOf<T> active, T& steps) {
    Hit<T> hit = no_hit<T>(), rim = no_hit<T>();
    span = inside(span, ray, cell_of(sheet, 0.f));
    trim(span, rim, ray, packet.first);
    trim(span, rim, ray, packet.second);
    active = active & (span.enter <= span.leave);
    if (!any(active)) return hit;

    const T start = clearance(sheet, ray, span.enter);
    const MaskOf<T> below = start < -kSheetThickness, within = !below & (start <= 0.f);
    const T sign = select(below, T(-1.f), T(1.f)), level = select(below, T(kSheetThickness), T(0.f));
    T before = span.enter, after = span.enter, outside = sign * (start + level), beyond = outside;
    MaskOf<T> open = active & !within;
    steps = steps + select(active, T(1.f), T(0.f));
    for (int step = 1; step <= kSheetSteps && any(open); ++step) {
        before = select(open, after, before);
        outside = select(open, beyond, outside);
        after = select(open, mix(span.enter, span.leave, T(step * (1.f / kSheetSteps))), after);
        beyond = select(open, sign * (clearance(sheet, ray, after) + level), beyond);
        steps = steps + select(open, T(1.f), T(0.f));
        open = open & (beyond > 0.f);
    }
    const MaskOf<T> met = active & !open;
    if (!any(met)) return hit;

    T distance = before;
    for (int round = 0;; ++round) {
        distance = mix(before, after, clamp(outside / (outside - beyond + 1e-20f), 0.f, 1.f));
        if (round == kSheetRefinements) break;
        const T value = sign * (clearance(sheet, ray, distance) + level);
        before = select(value > 0.f, distance, before), outside = select(value > 0.f, value, outside);
        after = select(value > 0.f, after, distance), beyond = select(value > 0.f, beyond, value);
    }
    steps = steps + select(met, T(float(kSheetRefinements)), T(0.f));
    const Vec3<T> p = point_at(ray, distance);
    take(hit, met, {distance, normal_at(sheet, p.x, p.y) * sign, select(below, T(float(kRim)), T(float(kFace))), 0.f});
    take(hit, met & within & (rim.distance < kHuge), rim);
    return hit;
}

// A wall is the spoke to its first neighbour, drawn down to the height first.x.
template <class T>
SPLAT_FN Hit<T> meet_wall(const Packet<float>& packet, const Vec3<float>& spoke, const Beam<T>& ray,
                          const Span<T>& span, MaskOf<T> active, T& steps) {
    const float length = sqrt(spoke.x * spoke.x + spoke.y * spoke.y + 1e-12f);
    const float x = spoke.x / length, y = spoke.y / length;
    const T approach = y * ray.direction.x - x * ray.direction.y;
    const T distance = (x * ray.origin.y - y * ray.origin.x) * reciprocal(approach);
    const Vec3<T> p = point_at(ray, distance);
    const T along = x * p.x + y * p.y, side = select(approach > 0.f, T(-1.f), T(1.f));
    const MaskOf<T> upright = (p.z <= along * (spoke.z / length)) & (p.z >= packet.first.x - packet.position.z);
    const MaskOf<T> level = (along >= -kOverlap) & (along <= length + kOverlap);
    Hit<T> hit = no_hit<T>();
    steps = steps + select(active, T(1.f), T(0.f));
    take(hit, active & upright & level & (distance >= span.enter) & (distance <= span.leave),
         {distance, {y * side, -x * side, 0.f}, float(kFace), 0.f});
    return hit;
}

}  // namespace splatad::terrain
