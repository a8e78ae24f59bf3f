// A recorded sweep's returns, as a lidar that has been moved along an arm would meet them.
#pragma once

#include "../training_arguments.h"
#include "pixels.h"

namespace splatad::pixel {

constexpr float kClearance = 1.2f;  // metres that the lidar keeps from every return on its way
constexpr float kInFront = 0.85f;   // a return hides those beside it if it has less than this share of their range
// Of the range image, above a ray. None below is searched, since the road there is always nearer.
constexpr int kRowsAbove = 4;

SPLAT_FN Vec3<Real> recorded_point(const SideSweepArgs& args, const Pixels& rays) {
    return get_triple(rays, args.directions) * rays.get(args.ranges) + Vec3<Real>{0.f, 0.f, rays.get(args.heights)};
}

// How much of the arm each return leaves free, if it lies in a tube around it.
SPLAT_FN void free_shares(const SideSweepArgs& args, const Pixels& rays) {
    const Vec3<float> arm = load<Vec3>(args.arm, 0);
    const float reach = max(length(arm), 1e-6f);
    const Vec3<Real> point = recorded_point(args, rays);
    const Real along = dot(point, uniform(arm)) / reach, across_squared = dot(point, point) - along * along;
    const Condition blocks = (rays.get(args.ranges) > 0.f) & (along > 0.f) & (across_squared < kClearance * kClearance);
    rays.set(args.shares, select(blocks, max((along - kClearance) / reach, 0.f), Real(1.f)));
}

SPLAT_FN Real elevation_of(const Vec3<Real>& v) { return atan2(v.z, sqrt(v.x * v.x + v.y * v.y)); }

// Aims a ray at each return from the arm's end, and finds its cell in an upright range image.
SPLAT_FN void aim_rays(const SideSweepArgs& args, const Pixels& rays) {
    const Condition returned = rays.get(args.ranges) > 0.f;
    const Vec3<Real> offset = recorded_point(args, rays) - uniform(load<Vec3>(args.arm, 0));
    const Vec3<Real> fired = get_triple(rays, args.directions);
    const Vec3<Real> aim{select(returned, offset.x, fired.x), select(returned, offset.y, fired.y),
                         select(returned, offset.z, fired.z)};
    const Real range = max(sqrt(dot(aim, aim)), 1e-3f), elevation = elevation_of(aim);
    set_triple(rays, args.new_directions, aim * (1.f / range));
    rays.set(args.azimuths, atan2(aim.y, aim.x));
    rays.set(args.elevations, clamp(elevation, args.lowest, args.highest));
    const Condition usable = returned & (elevation >= args.lowest) & (elevation <= args.highest);
    rays.set(args.new_ranges, select(usable, range, Real(0.f)));
    rays.set(args.nearness, select(returned, 1.f / range, Real(0.f)));

    const Vec3<Real> upright = uniform(load<Mat3>(args.upright, 0)) * aim;
    const float per_radian = args.columns / kTau, columns = args.columns;
    const Real azimuth = atan2(upright.y, upright.x) * per_radian;
    const Real column = clamp(select(azimuth < 0.f, azimuth + columns, azimuth), 0.f, columns - 1.f);
    const Real row = clamp((elevation_of(upright) + 0.5f * kPi) * per_radian, 0.f, args.rows - 1.f);
    rays.one_by_one([&](long long ray, int lane) {
        args.cells[ray] = int(lane_of(row, lane)) * args.columns + int(lane_of(column, lane));
    });
}

// A return that has a much nearer one in its cell, beside it or just above gets the range 0.
SPLAT_FN void hide_returns(const SideSweepArgs& args, const Pixels& rays) {
    rays.one_by_one([&](long long ray, int) {
        const int cell = int(args.cells[ray]), row = cell / args.columns, column = cell % args.columns;
        const int left = column > 0 ? column - 1 : args.columns - 1, right = column + 1 < args.columns ? column + 1 : 0;
        float nearest = 0.f;
        for (int above = row; above <= row + kRowsAbove && above < args.rows; ++above) {
            const float* line = args.range_image + above * args.columns;
            nearest = max(max(nearest, line[column]), max(line[left], line[right]));
        }
        if (nearest * args.new_ranges[ray] * kInFront > 1.f) args.new_ranges[ray] = 0.f;
    });
}

}  // namespace splatad::pixel
