// The list of a training step's kernels that are written once for both devices.
#pragma once

#include "losses.h"
#include "parameters.h"
#include "road.h"
#include "side_sweep.h"

#define SPLAT_TRAINING_KERNELS                             \
    SPLAT_PIXEL_KERNEL(image_errors, ImageLossArgs)        \
    SPLAT_PIXEL_KERNEL(image_terms, ImageTermsArgs)        \
    SPLAT_PIXEL_KERNEL(image_loss_backward, ImageLossArgs) \
    SPLAT_PIXEL_KERNEL(range_errors, SweepLossArgs)        \
    SPLAT_PIXEL_KERNEL(sweep_loss, SweepLossArgs)          \
    SPLAT_PIXEL_KERNEL(reward_discs, RoadArgs)             \
    SPLAT_PIXEL_KERNEL(lay_discs, RoadArgs)                \
    SPLAT_PIXEL_KERNEL(free_shares, SideSweepArgs)         \
    SPLAT_PIXEL_KERNEL(aim_rays, SideSweepArgs)            \
    SPLAT_PIXEL_KERNEL(hide_returns, SideSweepArgs)        \
    SPLAT_JOB_KERNEL(gather_forward, GatherJobs)           \
    SPLAT_JOB_KERNEL(gather_backward, GatherJobs)          \
    SPLAT_JOB_KERNEL(penalise, PenaltyJobs)                \
    SPLAT_JOB_KERNEL(adam_steps, AdamJobs)
