// What each kernel takes, on either device. arguments.py builds its ctypes structures from this file,
// so keep to one plain field per line. N counts Gaussians, M splats and R rays. Arrays are contiguous.
#pragma once

namespace splatad {

// A camera or a lidar. Each leaves the other's fields empty.
struct View {
    const float* intrinsics;  // camera: [3, 3]
    const float* lens;        // camera: a LensModel, unless it is a plain pinhole
    const bool* seen;         // camera: [height, width] the pixels to which its lens sends a ray, or null for all
    const float* rays;        // lidar: [tiles, tile_rays] of Ray
    const int* ray_ids;       // lidar: [tiles, tile_rays] places in the outputs; -1 pads a tile
    const float* boxes;       // lidar: a Box around the sweep, then one per row of tiles, then one per tile
    const float* phase;       // lidar: [1] the beams' azimuth at time 0
    int width;                // camera: pixels
    int height;
    int projection;           // camera with a lens: a Projection
    int depth_is_range;       // and whether its depth is range in place of z
    int columns;              // tiles
    int rows;
    int tile_rays;            // 64 or 256
    float seconds_per_x;      // how time passes along the image, or with azimuth
    float seconds_per_y;
    float near_plane;
    float far_plane;
    float lowest_sine;        // lidar: of the elevations between which a Gaussian's centre must lie
    float highest_sine;
    float blur;               // added to the diagonal of the projected covariance
    int antialiased;          // whether opacity falls to make up for the blur
};

struct Gaussians {
    const float* means;       // [N, 3] in the frame of each Gaussian's body
    const float* quats;       // [N, 4] w first, any length
    const float* scales;      // [N, 3]
    const float* opacities;   // [N]
    const float* velocities;  // [N, 3] relative to the body, or null
    const int* body_ids;      // [N], or null for body 0
    const float* bodies;      // [body_count] of Body, less its last field
    const bool* present;      // [body_count] that field, or null for all
    int count;
    int body_count;
    int raw;                  // scales are logarithms and opacities are logits
};

struct CullArgs {
    View view;
    Gaussians gaussians;
    const float* features;  // [N, channels]
    const float* chunks;    // a Chunk for each 256 Gaussians, or null
    bool* seen;             // CUDA: [N, Sensor::kTurns]
    int channels;
};

struct ProjectArgs {
    View view;
    Gaussians gaussians;
    const int* ids;         // [M, 2] Gaussian and turn, in rising order
    float* splats;          // [M, Sensor::kFloats]; an input to the backward pass
    const float* v_splats;  // From here on, for the backward pass. Its outputs start at zero.
    float* v_means;
    float* v_quats;
    float* v_scales;
    float* v_opacities;
    float* v_velocities;    // or null
    float* v_bodies;
    int count;
};

struct BinArgs {
    View view;
    const float* splats;
    int* offsets;            // CPU: [tiles + 1] where each tile's list starts
    const long long* order;  // CUDA: [M] splats from near to far
    long long* ends;         // CUDA: [M] tiles of each, written while `members` is null; then their running sum
    int* tiles;              // CUDA: [pairs]
    short* narrow_tiles;     // CUDA: in its place, where the tiles' numbers fit
    int* members;            // CUDA: [pairs]
    int count;
};

// CPU only: sorts each run of `group` keys by itself.
struct SortArgs {
    const float* keys;  // [count]
    long long* order;   // [count] where each key came from
    int count;
    int group;
};

struct BlendArgs {
    View view;
    const float* splats;
    const int* ids;
    const float* features;      // [N, channels]
    const int* offsets;         // [tiles + 1]
    const int* lists;           // [pairs] each tile's splats from near to far
    int* hits;                  // CUDA lidar: [pairs / 32, tile_rays] a bit for each pair whose splat a ray meets
    const float* clear_ranges;  // lidar: [R] how far each ray is known to be free, or null
    const float* measured;      // lidar: [R] the range at which each ray returned, or null
    float* blended;             // [R, channels]
    float* sums;                // [R] of Sums; an input to the backward pass
    float* stops;               // [R] the place in its list at which each ray ended; likewise
    const float* v_blended;     // From here on, for the backward pass. Its outputs start at zero.
    const float* v_sums;
    float* v_splats;
    float* v_features;
    int channels;               // at most 16
};

// B counts bodies.
struct MotionArgs {
    const float* motions;    // [B] of Motion
    const float* operands;   // [B, width], or [width] for all
    float* results;          // [B] of Motion
    const float* v_results;  // From here on, for the backward pass.
    float* v_motions;
    float* v_operands;       // [B, width]
    int count;
    int width;
    int stride;              // between the operands of two bodies: width or 0
    int operation;
};

struct SsimArgs {
    const float* x;       // [height, width, 3]
    const float* y;
    float* similarities;  // [height - 10, width - 10, 3]
    float* partials;      // [3, height + 10, width + 10, 3], starting at zero; or null if no gradient is wanted
    float* v_x;
    int height;
    int width;
};

// One of the Gaussians' arrays, and Adam's state for it.
struct AdamGroup {
    float* values;           // [N, width]
    const float* gradients;  // or null for no step
    float* first;            // moments
    float* second;
    const float* steps;      // [1] counting this one
    float rate;
    int width;
};

struct FusedAdamArgs {
    AdamGroup means;
    AdamGroup quats;
    AdamGroup scales;        // logarithms
    AdamGroup opacities;     // logits
    AdamGroup features;
    const long long* seed;   // [1]
    float* penalties;        // [chunks, 2] of opacity and scale
    int count;
    float first_share;       // 1 - beta
    float second_share;
    float log_first_beta;
    float log_second_beta;
    float epsilon;
    float opacity_weight;    // of each value
    float scale_weight;
    float noise;
    float dead_opacity;
    float restless_logit;
};

// CPU only: output = relu(convolution + bias + skip).
struct LayerArgs {
    const float* input;     // [height, width, inputs]
    const float* weights;   // [terms, inputs, outputs rounded up to a multiple of 16]; a 3×3 filter has 36 terms
    const float* bias;      // [outputs]
    const float* skip;      // [height, width, outputs], or null
    float* output;          // an input to the backward pass
    const float* v_output;  // From here on, for the backward pass.
    float* v_sum;           // before the ReLU
    float* v_weights;       // [terms, inputs, outputs], starting at zero
    float* v_bias;          // starting at zero
    int height;
    int width;
    int inputs;
    int outputs;
    int side;               // 1 or 3
    int relu;
};

// Here N counts packets. The rays form a picture, in which neighbours run close together.
struct TerrainArgs {
    const float* packets;     // [N] of Packet
    const int* neighbours;    // [N, 8] or -1
    const float* spheres;     // [drawn] of Sphere
    const float* boxes;       // [2 * chunks] of Bounds: a binary tree whose root is 1 and whose leaves are the chunks
    const float* origins;     // [3, R]
    const float* directions;  // [3, R] of unit length
    const float* guesses;     // [R] distances within which the rays are expected to end, or null
    float* distances;         // [R]
    float* surfaces;          // [fields of Surface, R], or null
    float* steps;             // [R] evaluations of a field, or null
    int count;
    int drawn;                // the packets after these are only neighbours
    int chunks;               // a power of two
    int width;
    int height;
    int occlusion;            // whether a ray passes over what lies behind its nearest hit so far
    float near;
    float far;
    float girth;              // a ray is girth + spread * distance wide, which sets the level of detail
    float spread;
    float time;
    float wind_x;             // metres per second
    float wind_y;
};

}  // namespace splatad
