// What a compiled kernel and the stand-in driver share. Kernels see no standard headers, so none is used here.
#pragma once

struct uint3 {
    unsigned x, y, z;
};

#pragma GCC visibility push(default)

extern uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

// The compile step adds one of these to the source for each kernel.
struct Kernel {
    void (*run)(const void* arguments);
    unsigned max_threads;
};

struct Site {
    const char* file;
    int line;
};

enum class Operation { sync, shuffle, ballot, maximum, minimum, sum };

// Waits for the whole block; returns how many of its threads passed true.
unsigned meet_block(bool predicate, Site site);

// Waits for the lanes in `mask`; returns the operation's result for this lane. Only shuffles use `source_lane`.
long meet_warp(Operation operation, unsigned mask, long value, unsigned source_lane, Site site);

extern void* dynamic_shared;

// Since the driver last handed them out. Atomics count for each thread, the rest for each warp or block.
struct Counts {
    long atomics, shuffles, votes, barriers;
    long warps;
    long rounds;        // times that a warp executes exp2f, however few of its lanes do; a blend takes one
    long busiest_warp;  // the most shuffles and votes of one warp
    long most_rounds;   // of one warp
};
extern Counts counts;

// The running thread's calls of exp2f since it last waited.
extern long exponentials;

}  // namespace emulator

#pragma GCC visibility pop
