#pragma once

#include <cstddef>
#include <stdexcept>

#include "runtime.h"

namespace emulator {

constexpr unsigned kMaxThreads = 1024;

enum class Order { forward, reversed, shuffled };

struct Memory {
    void* data;
    size_t bytes;
};

struct Launch {
    const Kernel* kernel;
    const void* arguments;
    uint3 grid, block;
    Memory static_shared, dynamic_shared;
    Order order;
};

// A kernel did something that is undefined on a GPU.
struct Fault : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Runs the blocks one after another on the calling thread, or throws a Fault. One launch at a time.
void run(const Launch& launch);

}  // namespace emulator
