// What the kernels of a training step take, on either device. The first ones are kernels over pixels, rays or discs,
// under the rules of pixel_arguments.h. The others work through a table of jobs, as math/jobs.h says.
#pragma once

namespace splatad {

struct ImageLossArgs {
    const float* rgb;        // [height, width, 3] black outside the mask, as `truth` is
    const float* truth;      // [height, width, 3]
    const float* unclipped;  // [height, width, 3]
    const bool* mask;        // [height, width], or null for all
    float* errors;           // [4, height, width] absolute, squared and overshoot, over the channels; and the mask
    const float* slopes;     // [4] of ImageTermsArgs. From here on, for the backward pass.
    const float* v_terms;    // [4]
    float* v_rgb;            // [height, width, 3]
    float* v_unclipped;      // [height, width, 3]
    float* v_similarity;     // [1]
    int height;
    int width;
};

// There is one item.
struct ImageTermsArgs {
    const float* sums;        // [4] of the errors
    const float* similarity;  // [1]
    float* terms;             // [4] L1, the root mean square, overshoot and 1 − SSIM, all weighted
    float* slopes;            // [4] each term's derivative by its sum, or by the similarity
    float l1;                 // weights
    float rms;
    float overshoot;
    float ssim;
    float pixels;
    int height;
    int width;
};

// One row of rays.
struct SweepLossArgs {
    const float* drop_logits;           // [height, width]
    const float* ranges;                // [height, width]
    const float* agreements;            // [height, width]
    const float* intensities;           // [height, width]
    const float* lines_of_sight;        // [height, width]
    const float* measured_ranges;       // [height, width] 0 for a dropped ray
    const float* measured_intensities;  // [height, width]
    const float* worst_error;           // [1] of the ranges that count, or null for all
    float* errors;                      // [height, width] of the ranges; 0 for a dropped ray
    float* terms;                       // [5, height, width] for each of the first five arrays
    const float* v_terms;               // [5] of their sums, in the backward pass
    float* gradients;                   // [5, height, width]
    int drop_logits_stride;
    int ranges_stride;
    int agreements_stride;
    int lines_of_sight_stride;
    float ray_drop;                     // weights of one ray
    float range;
    float agreement;
    float intensity;
    float line_of_sight;
    int height;
    int width;
};

// One row of discs.
struct RoadArgs {
    const long long* rows;  // [width] among the Gaussians, each at most once; one beyond them is skipped
    const float* planes;    // [width, 4] a unit normal, and the plane's distance from the origin along it
    const float* ceilings;  // [width, 3] the greatest logarithmic scales
    float* means;           // [count, 3]
    float* quats;           // [count, 4]
    float* scales;          // [count, 3]
    float* opacities;       // [count]
    float* lidar_biases;    // [count], or null
    float* v_scales;        // [count, 3] added to, or null
    float* v_opacities;     // [count] added to, or null
    float* terms;           // [width]
    float opacity_weight;   // of one value
    float scale_weight;
    float play;             // metres
    int count;
    int height;
    int width;
};

// One row of rays.
struct SideSweepArgs {
    const float* directions;   // [height, width, 3] as recorded
    const float* ranges;       // [height, width]
    const float* heights;      // [height, width]
    const float* arm;          // [3] in the lidar's frame
    const float* upright;      // [3, 3]
    const float* range_image;  // [rows, columns] the greatest nearness in each cell
    float* shares;             // [height, width]
    float* new_directions;     // [height, width, 3]
    float* new_ranges;         // [height, width]
    float* azimuths;           // [height, width]
    float* elevations;         // [height, width]
    float* nearness;           // [height, width] 1 / range, and 0 for a dropped ray
    long long* cells;          // [height, width]
    float lowest;              // elevations of the beams
    float highest;
    int rows;
    int columns;
    int height;
    int width;
};

struct AdamJob {
    float* values;
    const float* gradients;
    float* first;  // moments
    float* second;
    const float* steps;  // counting this one
    float rate;
    float decay;
    int size;
    int first_run;
};

struct AdamJobs {
    AdamJob jobs[56];
    int count;
    int runs;
    float first_share;  // 1 - beta
    float second_share;
    float log_first_beta;
    float log_second_beta;
    float epsilon;
};

// The items are rows of `columns` values that lie `stride` apart, from `start` on.
struct PenaltyJob {
    const float* values;
    float* gradients;  // added to, or null
    int start;
    int columns;
    int stride;
    int term;
    float norm;  // weights: of a row's norm, of a value's square, and of its sigmoid
    float square;
    float sigmoid;
    float differences[4];  // weights of the squared difference between neighbours along an axis, or 0
    int steps[4];          // items from one of those neighbours to the next
    int lengths[4];        // of that axis
    int size;
    int first_run;
};

struct PenaltyJobs {
    PenaltyJob jobs[32];
    float* sums;  // [terms, runs]
    int terms;
    int count;
    int runs;
};

// A weighted sum of successive rows of a table [rows, height, width] fills `width` columns of a result
// [blank + height, stride], from `column` on. Its first `blank` lines are zeros.
struct GatherJob {
    const float* source;  // the table, or in the backward pass the result's gradient
    float* target;        // the result, or the table's gradient
    float weights[4];
    int first;
    int rows;  // that are summed
    int height;
    int width;
    int blank;
    int column;
    int stride;
    int size;
    int first_run;
};

struct GatherJobs {
    GatherJob jobs[16];
    int count;
    int runs;
};

}  // namespace splatad
