// A vector's worth of Gaussians with their bodies.
#pragma once

#include "rows.h"

#include "../math/project.h"

namespace splatad {

struct Batch {
    Gaussian<Lanes> gaussians{};
    Body<Lanes> bodies{};
    int body_ids[kLanes];
    bool one_body = false;

    // Each lane takes Gaussian id(lane). Neighbours mostly share a body, which is then kept from the last call.
    template <class Id>
    SPLAT_FN void load(const Gaussians& all, Id id) {
        gaussians.mean = gather<Vec3>(all.means, id);
        gaussians.quat = gather<Quat>(all.quats, id);
        gaussians.scale = gather<Vec3>(all.scales, id);
        load_rows<1>(&gaussians.opacity, [&](int lane) { return all.opacities + id(lane); });
        if (all.velocities) gaussians.velocity = gather<Vec3>(all.velocities, id);

        bool kept = one_body;
        for (int lane = 0; lane < kLanes && all.body_ids && one_body; ++lane)
            kept &= all.body_ids[id(lane)] == body_ids[0];
        if (kept) return;
        Body<float> each[kLanes];
        for (int lane = 0; lane < kLanes; ++lane)
            each[lane] = load_body(all, body_ids[lane] = body_id(all, id(lane)));
        bodies = gather(each);
        one_body = std::count(body_ids, body_ids + kLanes, body_ids[0]) == kLanes;
    }

    // The Gaussians of splats splat(lane). Returns their turns.
    template <class Index>
    SPLAT_FN Lanes load(const ProjectArgs& args, Index splat) {
        int ids[kLanes];
        float turns[kLanes];
        for (int lane = 0; lane < kLanes; ++lane) {
            ids[lane] = args.ids[2ll * splat(lane)];
            turns[lane] = float(args.ids[2ll * splat(lane) + 1]);
        }
        load(args.gaussians, [&](int lane) { return ids[lane]; });
        return load_first(turns);
    }
};

}  // namespace splatad
