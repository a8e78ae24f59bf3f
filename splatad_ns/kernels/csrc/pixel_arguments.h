// What the kernels over an image take, on either device. kernels/pixels.py reads this file as arguments.py reads its
// own, and holds each array to the shape in its comment. An array is contiguous unless it has a field for its stride,
// which is then the floats from one pixel to the next.
#pragma once

namespace splatad {

// The ray through each pixel's centre.
struct PixelRays {
    const float* table;  // [height, width, 3], or null for a pinhole
    float left;          // a pinhole's: the first pixel's ray, and the steps to the next ones
    float top;
    float across;
    float down;
};

// Colours that are interpolated over an image, from a node on its top left corner.
struct Nodes {
    const float* colours;  // [3, rows, columns], or null
    int rows;
    int columns;
    float down;            // nodes per pixel
    float across;
};

struct DecoderInputsArgs {
    PixelRays rays;
    const float* rotation;  // [3, 3] from the sensor to the world
    const float* features;  // [height, width, channels]
    float* inputs;          // [height, width, channels + 3]
    short* half_inputs;     // [height, width, channels + 3] in its place, in bfloat16
    int features_stride;
    int channels;
    int height;
    int width;
};

// Each item is a run of eight values.
struct FinishLayerArgs {
    const short* sums;  // [pixels, channels * halves]
    const short* skip;  // [pixels, channels * halves], or null
    const float* bias;  // [channels]
    short* output;      // [pixels, channels * halves]
    int halves;         // of a value: 1 for bfloat16 and 2 for float32
    int relu;
    int pixels;
    int channels;
    int height;
    int width;
};

// Images are bfloat16, and both numbers of channels are multiples of eight.
struct FinishBlockArgs {
    const short* sums;             // [height, width, channels]
    const float* bias;             // [channels]
    const short* skip;             // [height, width, skip_channels]
    const float* projection;       // [channels, skip_channels], or null if the skip is added as it is
    const float* projection_bias;  // [channels]
    const float* head;             // [6, channels], or null
    const float* head_bias;        // [6]
    short* output;                 // [height, width, channels], without a head
    float* head_output;            // [height, width, 6]
    int channels;
    int skip_channels;
    int height;
    int width;
};

struct DevelopArgs {
    PixelRays rays;
    Nodes flat_field;
    Nodes glare;
    const float* rotation;     // [3, 3]
    const float* base;         // [height, width, 3]
    const float* alpha;        // [height, width]
    const float* corrections;  // [height, width, 6]
    const float* sky;          // [3, sky_side, sky_side], or null
    const float* background;   // [3]
    const bool* seen;          // [height, width], or null for all
    float* unclipped;          // [height, width, 3]
    float* rgb;                // [height, width, 3]
    const float* v_unclipped;  // [height, width, 3], or null. From here on, for the backward pass.
    const float* v_rgb;        // [height, width, 3], or null
    float* v_base;             // [height, width, 3]
    float* v_alpha;            // [height, width]
    float* v_corrections;      // [height, width, 6]
    float* v_pixels;           // [3, 3, height, width] of each pixel's sky, flat field and glare
    float* sky_places;         // [height, width, 2] from -1 to 1
    int base_stride;
    int sky_side;
    int height;
    int width;
};

struct QuantiseArgs {
    const float* values;   // [height, width] from 0 to 1
    unsigned char* bytes;  // [height, width]
    int height;
    int width;
};

}  // namespace splatad
