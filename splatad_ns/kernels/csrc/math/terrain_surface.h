// What each template looks like where a ray has met it. Every pattern is filtered by the ray's width.
#pragma once

#include "terrain_car.h"
#include "terrain_sheet.h"

namespace splatad::terrain {

constexpr float kStorey = 2.9f, kBay = 2.9f;  // metres from one window to the next

template <class T>
struct Surface {
    Vec3<T> albedo, normal;
    T roughness, specular, kind;
};

template <class T>
struct Spot {
    Vec3<T> point, direction;  // the point is relative to the packet
    Hit<T> hit;
    T width;  // of the ray
    T blur;   // its length along the surface
};

template <class T>
SPLAT_FN Vec3<T> tinted(const Vec3<T>& colour, T amount, float red, float green, float blue) {
    return {colour.x * (1.f + red * amount), colour.y * (1.f + green * amount), colour.z * (1.f + blue * amount)};
}

// Ground, grass, road and water. The nodes' templates are blended like their heights; then the largest share wins, at
// a border that noise makes ragged.
template <class T>
SPLAT_FN Surface<T> land(const TerrainArgs& args, int id, const Packet<float>& packet, const Spot<T>& spot) {
    const T u = spot.point.x * (0.5f / packet.radius), v = spot.point.y * (0.5f / packet.radius), blur = spot.blur;
    const T x = spot.point.x + packet.position.x, y = spot.point.y + packet.position.y;
    T shares[4] = {1e-6f, 1e-6f, 1e-6f, 1e-6f}, openness = 0.f;
    Vec3<T> colours[4] = {};
    for (int node = 0; node < 9; ++node) {
        const Packet<float> other = packet_of(args, node_of(args, id, node));
        const T weight = spline_weight(node % 3, u) * spline_weight(node / 3, v);
        openness = openness + weight * other.openness;
        SPLAT_UNROLL
        for (int kind = 0; kind < 4; ++kind) {
            if (other.kind != float(kind)) continue;
            shares[kind] = shares[kind] + weight;
            colours[kind] = colours[kind] + everywhere<T>(other.albedo) * weight;
        }
    }
    const T across = sqrt(blur * spot.width);  // faint noise can take a narrower filter than an edge
    const T broad = octaves(x, y, across, 2.7f, 2, 11), fine = octaves(x, y, across, 0.3f, 2, 23);
    const T grit = octaves(x, y, across, 0.045f, 2, 37);
    const T edge = 0.12f + blur * (0.5f / packet.radius);
    const T ragged = 1.f + 0.3f * fine + 0.15f * broad;
    const T claims[4] = {shares[kGround], shares[kGrass] * ragged, shares[kRoad], shares[kWater]};
    const T best = max(max(claims[0], claims[1]), max(claims[2], claims[3]));
    T wins[4], total = 0.f;
    SPLAT_UNROLL
    for (int kind = 0; kind < 4; ++kind)
        total = total + (wins[kind] = shares[kind] * max(claims[kind] - best + edge, 0.f));
    SPLAT_UNROLL
    for (int kind = 0; kind < 4; ++kind) {
        wins[kind] = wins[kind] / total;
        colours[kind] = colours[kind] * (1.f / shares[kind]);
    }
    const Vec3<T> soil = tinted(colours[kGround], 0.08f * broad + 0.1f * fine + 0.2f * grit, 1.f, 1.f, 1.1f);
    const Vec3<T> turf = tinted(colours[kGrass], 0.16f * broad + 0.14f * fine + 0.2f * grit, 1.3f, 0.9f, 0.8f);
    const Vec3<T> asphalt = tinted(colours[kRoad], 0.07f * broad + 0.06f * fine + 0.2f * grit, 1.f, 1.f, 1.f);
    Vec3<T> albedo = soil * wins[kGround] + turf * wins[kGrass] + asphalt * wins[kRoad];
    albedo = albedo + colours[kWater] * wins[kWater];
    albedo = choose(spot.hit.part == float(kBlade), tinted(turf, spot.hit.tone, 0.75f, 0.7f, 0.4f), albedo);

    Vec3<T> normal = normalised(spot.hit.normal);
    if (any(wins[kWater] > 0.01f)) {
        const float drift = 0.3f * wind_strength(args) * args.time;
        const Vec3<T> ripples{octaves(x + drift, y, blur, 1.2f, 3, 41), octaves(x, y - drift, blur, 1.2f, 3, 47), 0.f};
        normal = mix(normal, ripples * T(0.035f) + Vec3<T>{0.f, 0.f, 1.f}, ramp(wins[kWater], 0.01f, 1.f));
    }
    const T roughness = 0.9f * wins[kGround] + 0.85f * wins[kGrass] + (0.7f + 0.04f * broad) * wins[kRoad] +
                        0.12f * wins[kWater];
    const T specular = 0.01f + 0.015f * (wins[kRoad] + wins[kWater]);
    return {albedo * openness, normal, roughness, specular, packet.kind};
}

// Tiles where it slopes and felt where it is flat. Its rim and underside are painted.
template <class T>
SPLAT_FN Surface<T> roof(const TerrainArgs& args, int id, const Packet<float>& packet, const Spot<T>& spot) {
    const T u = spot.point.x * (0.5f / packet.radius), v = spot.point.y * (0.5f / packet.radius);
    Vec3<T> albedo{};
    for (int node = 0; node < 9; ++node) {
        const T weight = spline_weight(node % 3, u) * spline_weight(node / 3, v);
        albedo = albedo + everywhere<T>(packet_of(args, node_of(args, id, node)).albedo) * weight;
    }
    const Vec3<T> p = spot.point + everywhere<T>(packet.position);
    const T pitched = ramp(spot.hit.normal.z, 0.985f, 0.96f);
    const T courses = stripes(p.z * 8.f, 0.1f, spot.blur * 4.f) - 0.2f;
    albedo = albedo * (1.f + 0.07f * octaves(p.x, p.y, spot.blur, 1.5f, 3, 53) - 0.35f * pitched * courses);
    albedo = choose(spot.hit.part == float(kRim), mix(albedo, Vec3<T>{0.42f, 0.4f, 0.37f}, T(0.7f)), albedo);
    return {albedo, spot.hit.normal, 0.75f, 0.02f, packet.kind};
}

// first: the height of its foot, that of the ground floor, and that of its eaves' lowest point.
// second: how far along the whole wall this piece starts, and that wall's length.
template <class T>
SPLAT_FN Surface<T> wall(const Packet<float>& packet, const Spot<T>& spot) {
    const unsigned style = scramble(to_word(packet.seed) + 1);
    const T along = packet.second.x + sqrt(spot.point.x * spot.point.x + spot.point.y * spot.point.y);
    const T up = spot.point.z + (packet.position.z - packet.first.y);
    const float whole = packet.second.y, tall = packet.first.z - packet.first.y;
    const T stains = octaves(along, 0.3f * up, spot.blur, 1.8f, 2, style) + octaves(along, up, spot.blur, 0.06f, 2, 59);
    const T shaded = (0.8f + 0.2f * ramp(up, 0.f, 2.5f)) * (1.f - 0.25f * ramp(spot.point.z, -1.2f, 0.f));
    const T plinth = above(0.55f - up, spot.width);
    Vec3<T> albedo = everywhere<T>(packet.albedo) * ((1.f + 0.035f * stains) * shaded * (1.f - 0.3f * plinth));

    const float bays = round_down(whole / (kBay + 0.4f * draw(style, 0))), storeys = round_down(tall / kStorey + 0.25f);
    T glass = 0.f;
    if (bays >= 1.f && storeys >= 1.f) {
        // In bays and storeys, with a window about each whole number.
        const float bay = whole / bays, storey = min(tall / storeys, 1.3f * kStorey);
        const T x = along * (1.f / bay) - 0.5f, y = up * (1.f / storey) - 0.53f;
        const T wide = spot.blur * (1.f / bay), high = spot.width * (1.f / storey);
        const float half_x = (0.55f + 0.12f * draw(style, 1)) / bay, half_y = 0.66f / storey;
        const T housed = above(y + 0.5f, high) * above(storeys - 0.5f - y, high);
        const T rows = stripes(y, half_y, high) * housed, opening = stripes(x, half_x, wide) * rows;
        const T shutters = (stripes(x, 1.85f * half_x, wide) - stripes(x, 1.08f * half_x, wide)) * rows;
        const T sill = stripes(x, 1.15f * half_x, wide) * stripes(y + half_y + 0.015f, 0.015f, high) * housed;
        const T panes = stripes(x, half_x - 0.06f / bay, wide) - stripes(x, 0.03f / bay, wide);
        const T lintel = stripes(x, half_x, wide) * stripes(y - half_y + 0.025f, 0.025f, high) * housed;
        const T curtain = ramp(draw(hash(round(x), round(y), style), 0), 0.f, 1.f) * ramp(wide, 0.5f, 0.15f);
        const Vec3<float> paint{0.16f + 0.1f * draw(style, 2), 0.17f + 0.03f * draw(style, 1),
                                0.17f - 0.09f * draw(style, 2)};
        glass = panes * stripes(y, half_y - 0.06f / storey, high) * housed;
        if (draw(style, 3) > -0.2f && storeys < 5.f) albedo = mix(albedo, everywhere<T>(paint), shutters);
        albedo = mix(albedo, Vec3<T>{0.6f, 0.59f, 0.56f}, min(opening + sill, 1.f));
        albedo = mix(albedo, Vec3<T>{0.02f, 0.025f, 0.03f} * (1.f + 5.f * curtain), glass) * (1.f - 0.7f * lintel);
    }
    return {albedo * T(packet.openness), spot.hit.normal, 0.85f - 0.7f * glass, 0.015f + 0.065f * glass, packet.kind};
}

// first: the way out of the crown. A leaf's own tone and normal give way to the crown's as it becomes too small to see.
template <class T>
SPLAT_FN Surface<T> foliage(const Packet<float>& packet, const Spot<T>& spot) {
    const T distinct = ramp(spot.width, 0.45f, 0.03f);
    const Vec3<T> outward = everywhere<T>(packet.first), from_middle = spot.point * T(1.f / packet.radius);
    const T side = select(dot(spot.hit.normal, spot.direction) > 0.f, T(-0.8f), T(0.8f));
    const Vec3<T> crown = outward + from_middle * T(0.35f) + Vec3<T>{0.f, 0.f, 0.45f};
    const Vec3<T> normal = spot.hit.normal * (side * distinct) + crown;
    const T exposed = clamp(packet.openness + 0.16f * (dot(from_middle, outward) + 0.6f * from_middle.z), 0.12f, 1.15f);
    const Vec3<T> albedo = tinted(everywhere<T>(packet.albedo), spot.hit.tone * distinct, 0.35f, 0.25f, 0.1f);
    return {albedo * exposed, normal, 0.6f, 0.012f, packet.kind};
}

// Bark, or the paint of a pole.
template <class T>
SPLAT_FN Surface<T> solid(const Packet<float>& packet, const Spot<T>& spot) {
    const Vec3<T> p = spot.point + everywhere<T>(packet.position);
    const bool wood = packet.kind == float(kWood);
    const T furrows = octaves(p.x + 0.7f * p.y, 0.15f * p.z + 0.3f * p.y, spot.blur, 0.09f, 2, 61);
    const Vec3<T> albedo = everywhere<T>(packet.albedo) * (packet.openness * (1.f + (wood ? 0.3f : 0.02f) * furrows));
    return {albedo, spot.hit.normal, wood ? 0.9f : 0.45f, wood ? 0.01f : 0.04f, packet.kind};
}

template <class T>
SPLAT_FN Surface<T> car(const Packet<float>& packet, const Spot<T>& spot) {
    const Vec3<T> q = in_car(packet, spot.point);
    const float tall = 2.f * packet.first.z;
    const T screen = above(past_screens(packet, q) + 0.02f, spot.width), axle = from_axle(packet, q);
    const T door = above(-past_screens(packet, q) - 0.12f, spot.width) * above(abs(q.x + 0.3f) - 0.05f, spot.width);
    const T band = above(q.z - kWaist * tall - 0.04f, spot.width) * above(tall - 0.09f - q.z, spot.width);
    const T glass = band * max(screen, door);
    const T rubber = max(above(kWheel + 0.07f - axle, spot.width), above(0.33f - q.z, spot.width));
    const T lamp = above(abs(q.x) - packet.first.x + 0.2f, spot.width) *
                   above(q.y - 0.55f * packet.first.y, spot.width) * above(0.06f - abs(q.z - 0.45f * tall), spot.width);
    Vec3<T> albedo = mix(everywhere<T>(packet.albedo), Vec3<T>{0.015f, 0.017f, 0.02f}, max(glass, rubber));
    albedo = mix(albedo, Vec3<T>{0.3f, 0.3f, 0.31f}, above(0.6f * kWheel - axle, spot.width));
    albedo = mix(albedo, choose(q.x > 0.f, Vec3<T>{0.6f, 0.6f, 0.6f}, Vec3<T>{0.3f, 0.01f, 0.01f}), lamp);
    return {albedo, spot.hit.normal, 0.3f - 0.15f * glass + 0.6f * rubber, 0.05f, packet.kind};
}

template <class T>
SPLAT_FN Surface<T> surface_of(const TerrainArgs& args, int id, const Beam<T>& ray, Hit<T> hit) {
    const Packet<float> packet = packet_of(args, id);
    hit.normal = normalised(hit.normal);
    const T width = width_at(args, hit.distance);
    const T slant = select(hit.part == float(kBlade), T(1.f), abs(dot(hit.normal, ray.direction)));
    const Vec3<T> point = ray.origin - everywhere<T>(packet.position) + ray.direction * hit.distance;
    const Spot<T> spot{point, ray.direction, hit, width, width / (0.03f + slant)};
    Surface<T> surface = packet.kind <= float(kWater) ? land(args, id, packet, spot)
                         : packet.kind <= float(kRoof) ? roof(args, id, packet, spot)
                         : packet.kind == float(kWall) ? wall(packet, spot)
                         : packet.kind <= float(kTree) ? foliage(packet, spot)
                         : packet.kind == float(kCar)  ? car(packet, spot)
                                                       : solid(packet, spot);
    surface.normal = normalised(surface.normal);
    const Vec3<T> albedo = surface.albedo;
    surface.albedo = {clamp(albedo.x, 0.f, 1.f), clamp(albedo.y, 0.f, 1.f), clamp(albedo.z, 0.f, 1.f)};
    return surface;
}

// Of a ray that meets nothing.
template <class T>
SPLAT_FN Surface<T> no_surface() {
    return {{0.f, 0.f, 0.f}, {0.f, 0.f, 1.f}, 1.f, 0.f, -1.f};
}

}  // namespace splatad::terrain
