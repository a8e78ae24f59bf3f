// Lighting's kernels over an image, for either device.
#pragma once

#include "compose.h"
#include "gbuffer.h"
#include "shading.h"

#define SPLAT_LIGHTING_KERNELS                      \
    SPLAT_PIXEL_KERNEL(firm_splats, FirmArgs)       \
    SPLAT_PIXEL_KERNEL(bilateral, BilateralArgs)    \
    SPLAT_PIXEL_KERNEL(depth_normals, NormalsArgs)  \
    SPLAT_PIXEL_KERNEL(despeckle, DespeckleArgs)    \
    SPLAT_PIXEL_KERNEL(unproject, UnprojectArgs)    \
    SPLAT_PIXEL_KERNEL(sky_tolls, SkyTollArgs)      \
    SPLAT_PIXEL_KERNEL(mark_pages, ShadeArgs)       \
    SPLAT_PIXEL_KERNEL(test_shadows, ShadeArgs)     \
    SPLAT_PIXEL_KERNEL(gather_light, ShadeArgs)     \
    SPLAT_PIXEL_KERNEL(soften, SoftenArgs)          \
    SPLAT_PIXEL_KERNEL(show_bulbs, BulbArgs)        \
    SPLAT_PIXEL_KERNEL(compose, ComposeArgs)
