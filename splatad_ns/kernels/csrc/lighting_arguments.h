// What lighting's kernels take, on either device. It keeps to the rules of arguments.h and pixel_arguments.h.
// Points and directions are in the world's frame unless a comment says otherwise.
#pragma once

#include "arguments.h"
#include "pixel_arguments.h"

namespace splatad {

struct Triple {
    float x;
    float y;
    float z;
};

// One view from a light. P counts the pages of a batch.
struct ShadowPage {
    Triple intrinsics_x;  // the rows of its 3×3 matrix
    Triple intrinsics_y;
    Triple intrinsics_z;
    float near_plane;
    float far_plane;
    int parallel;
    int width;
    int height;
    int start;            // of its texels in the atlas
};

struct ShadowArgs {
    Gaussians gaussians;    // with a row of `bodies` and of `present` for each page, as that page sees them
    const float* chunks;    // a Chunk for each 256 Gaussians, or null
    const int* pages;       // [P] of ShadowPage
    float* atlas;           // each page's depths, row by row
    long long* ends;        // CUDA: [2, P, warps] each warp's splats, then its pairs of splat and tile; then summed
    float* splats;          // CUDA: [splat_count] of ShadowSplat; null while they are being counted
    int* spans;             // CUDA: [splat_count] of Span
    long long* keys;        // CUDA: [pair_count] a tile and a depth
    int* members;           // CUDA: [pair_count] the splat of each key
    const long long* order; // CUDA: [pair_count] where each sorted key came from
    int page_count;
    int first_page;         // CUDA: of those that are drawn together
    int splat_count;
    int pair_count;
    int page_tiles;         // CUDA: the most tiles that a page has
    float tolerance;
    float sure;             // the least scale, in tolerances, up to which a Gaussian marks a measured surface
};

// A light, and the layout of its shadow map.
struct LightRow {
    Triple position;
    Triple right;      // the axes of its beam
    Triple down;
    Triple ahead;
    Triple colour;
    float intensity;
    float range;       // 0 for a directional light
    float across;      // a spot's half width and half height, 1 m ahead; 0 for the others
    float upright;
    float softness;
    int dipped;
    int layout;        // a PageLayout
    int first_page;    // its place in `needed` and `slots`
    int page_width;
    int page_height;
    float resolution;  // texels to a radian
};

struct ShadeArgs {
    Triple eye;
    const float* points;      // [3, height, width]
    const float* normals;     // [3, height, width]
    const float* depth;       // [height, width]
    const float* sky;         // [height, width]
    const float* material;    // [2, height, width], or null
    const int* lights;        // [light_count, 26] of LightRow
    bool* needed;             // [page_count] starting false
    const int* slots;         // [page_count] each page's place among those of its light in the atlas, or -1
    const long long* starts;  // [light_count] where each light's pages start in the atlas
    const float* atlas;       // [texel_quads * 4]
    float* diffuse;           // [3, height, width] the ambient light; then the square root of all diffuse light
    float* gloss;             // [3, height, width]
    float* visibility;        // [light_count, height, width]
    float tolerance;
    float roughness;
    float specular;
    float dimmest;            // light up to this is not traced
    int light_count;
    int page_count;
    int texel_quads;          // its texels may be too many for an int; a page's sides are even
    int height;
    int width;
};

struct SoftenArgs {
    const float* source;  // [3, height, width]
    float* target;        // [3, height, width]
    int step;
    int height;
    int width;
};

// A lamp as the camera sees it.
struct GlareRow {
    Triple to_camera;
    Triple colour;
    float column;
    float row;
    float radius;    // pixels
    float radiance;  // if its beam were at its full intensity towards the camera
    float behind;    // a surface whose depth is less hides it
};

// Each row is a lamp, and each column takes a share of the pixels of its bulb.
struct BulbArgs {
    const int* lights;   // [height, 26] of LightRow
    const int* glares;   // [height, 11] of GlareRow
    const float* depth;  // [image_height, image_width]
    const float* sky;    // [image_height, image_width]
    float* brightness;   // [height, width]
    int image_height;
    int image_width;
    int height;
    int width;
};

struct ComposeArgs {
    PixelRays rays;
    Triple up;                // in the camera's frame
    Triple overhead;          // the sky's gains
    Triple horizon;
    const float* colour;      // [height, width, 3]
    const float* alpha;       // [height, width]
    const float* sky;         // [height, width]
    const float* diffuse;     // [3, height, width] its square root
    const float* gloss;       // [3, height, width]
    const int* glares;        // [glare_count, 11] of GlareRow
    const float* brightness;  // [glare_count]
    float* picture;           // [height, width, 3]
    float recorded;
    float flatten;
    float gain;               // of the exposure
    int tone_mapping;         // a ToneMapping
    int glare_count;
    int height;
    int width;
};

// Each column is a splat.
struct FirmArgs {
    const float* splats;    // [width, 12]
    const int* ids;         // [width, 2]
    const float* firmness;  // [gaussian_count, 2] a factor on each Gaussian's opacity, and its logarithm
    const float* features;  // [gaussian_count, 2]
    float* firm;            // [width, 12]
    float* own_features;    // [width, 2]
    int gaussian_count;
    int height;
    int width;
};

// CPU only.
struct SurfaceArgs {
    View view;
    const float* splats;    // [count, 12]
    const float* features;  // [count, 2]
    float* planes;          // [5, height, width] the two features, alpha, the expected depth and the median's
    int count;
};

// Nearness is 1 / depth.
struct BilateralArgs {
    const float* source;  // [height, width] nearness
    float* target;        // [height, width]
    float* thresholds;    // [height, width] the steps that count as edges
    int threshold_step;   // over which they are found anew, or 0 to keep them
    int down;             // the offset of a neighbour
    int right;
    float pixels_per_radian;
    float tolerance;
    int height;
    int width;
};

struct NormalsArgs {
    PixelRays rays;
    const float* nearness;  // [height, width]
    float* normals;         // [3, height, width] in the camera's frame
    int height;
    int width;
};

struct DespeckleArgs {
    const float* source;  // [3, height, width]
    float* target;        // [3, height, width]
    int height;
    int width;
};

struct UnprojectArgs {
    PixelRays rays;
    Triple position;        // the camera's, and its axes
    Triple right;
    Triple down;
    Triple ahead;
    const float* nearness;  // [height, width]
    const float* facing;    // [3, height, width] normals of any length, in the camera's frame
    const float* motion;    // [6] the world's linear and angular velocity, as the camera sees it
    float* depth;           // [height, width]
    float* points;          // [3, height, width]
    float* normals;         // [3, height, width]
    float seconds_per_x;
    float seconds_per_y;
    int depth_is_range;
    int height;
    int width;
};

struct SkyTollArgs {
    PixelRays rays;
    Triple up;              // in the camera's frame
    const float* colour;    // [3, height, width]
    const float* depth;     // [height, width]
    const float* cover;     // [height, width]
    const float* measured;  // [height, width]
    float* distances;       // [height, width] from the open sky, before the flood
    float* unlike;          // [height, width] how far a pixel is from looking like sky
    float* tolls;           // [2, height, width] for the step from the pixel above, and from that to the left
    float most;             // of a toll
    float pixels_per_radian;
    float tolerance;
    int height;
    int width;
};

}  // namespace splatad
