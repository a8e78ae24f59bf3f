// Runs a block's threads as fibers, on the least forgiving schedule that CUDA allows: a thread runs until it must
// wait for its warp, and a warp until it must wait for its block.
#include "scheduler.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "fiber.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

void* dynamic_shared;
Counts counts;
long exponentials;

namespace {

constexpr unsigned kLanes = 32;
constexpr size_t kStackBytes = 256 << 10, kGuardBytes = 64 << 10;
// NaN as a float, and far out of range as an index.
constexpr uint32_t kPoison = 0x7fe5a5a5;

enum class State { ready, at_warp, at_block, returned };

struct Thread {
    Fiber fiber;
    uint3 index;
    State state;
    // The meeting that it waits at.
    Site site;
    Operation operation;
    unsigned mask, source_lane;
    long value, result;
};

const Launch* launch;
Thread threads[kMaxThreads];
unsigned thread_count;
long warp_operations[kMaxThreads / kLanes], warp_rounds[kMaxThreads / kLanes];
long rounds_in_pass;  // a warp executes as many as its busiest lane
Fiber scheduler;
std::minstd_rand random_bits;

// The lanes still to run in this pass over a warp. Each hands over to the next, the last to the scheduler.
Thread* queue[kLanes + 1];
Thread** running;

template <typename... Values> [[noreturn]] void fail(const char* format, Values... values) {
    char what[1024], where[64];
    snprintf(what, sizeof(what), format, values...);
    snprintf(where, sizeof(where), " in block (%u, %u, %u)", blockIdx.x, blockIdx.y, blockIdx.z);
    throw Fault(std::string(what) + where);
}

std::string describe(const Thread& thread) {
    const std::string name = "thread " + std::to_string(&thread - threads);
    if (thread.state == State::returned) return name + " has returned";
    char mask[32] = "";
    if (thread.state == State::at_warp) snprintf(mask, sizeof(mask), " with mask 0x%08x", thread.mask);
    return name + " waits at " + thread.site.file + ":" + std::to_string(thread.site.line) + mask;
}

bool same_site(Site a, Site b) { return a.line == b.line && (a.file == b.file || strcmp(a.file, b.file) == 0); }

template <typename Iterator> void arrange(Iterator first, Iterator last) {
    if (launch->order == Order::reversed) std::reverse(first, last);
    if (launch->order == Order::shuffled) std::shuffle(first, last, random_bits);
}

std::vector<unsigned> arranged_indices(unsigned count) {
    std::vector<unsigned> indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    arrange(indices.begin(), indices.end());
    return indices;
}

uint3 unflatten(unsigned index, uint3 size) {
    return {index % size.x, index / size.x % size.y, index / size.x / size.y};
}

void resume_next(Fiber& from) {
    if (*running) threadIdx = (*running)->index;
    from.switch_to(*running ? (*running)->fiber : scheduler);
}

long suspend(State state) {
    Thread& thread = **running++;
    thread.state = state;
    rounds_in_pass = std::max(rounds_in_pass, exponentials);
    exponentials = 0;
    resume_next(thread.fiber);
    return thread.result;
}

void thread_main() {
    launch->kernel->run(launch->arguments);
    suspend(State::returned);
}

// Completes the warp operation that `lanes[first]` waits at, if all the lanes in its mask have arrived. As on a
// GPU, they may arrive from different lines.
bool complete_warp_operation(Thread* lanes, unsigned lane_count, unsigned first) {
    const Operation operation = lanes[first].operation;
    const unsigned mask = lanes[first].mask, members = mask & (~0u >> (kLanes - lane_count));
    if (!(members >> first & 1)) fail("divergent mask: %s, which leaves it out,", describe(lanes[first]).c_str());

    long result = operation == Operation::maximum || operation == Operation::minimum ? lanes[first].value : 0;
    for (unsigned rest = members; rest; rest &= rest - 1) {
        const unsigned lane = __builtin_ctz(rest);
        const Thread& thread = lanes[lane];
        if (thread.state != State::at_warp || thread.mask != mask || thread.operation != operation) return false;
        if (operation == Operation::ballot) result |= thread.value << lane;
        if (operation == Operation::maximum) result = std::max(result, thread.value);
        if (operation == Operation::minimum) result = std::min(result, thread.value);
        if (operation == Operation::sum) result += thread.value;
    }
    for (unsigned rest = members; rest; rest &= rest - 1) {
        Thread& thread = lanes[__builtin_ctz(rest)];
        if (operation == Operation::shuffle)
            result = members >> thread.source_lane & 1 ? lanes[thread.source_lane].value : kPoison * 0x100000001l;
        thread.result = result;
        thread.state = State::ready;
    }
    ++(operation == Operation::shuffle ? counts.shuffles : counts.votes);
    counts.busiest_warp = std::max(counts.busiest_warp, ++warp_operations[(lanes - threads) / kLanes]);
    return true;
}

void check_no_lane_is_stuck(const Thread* lanes, unsigned lane_count) {
    for (const Thread* stuck = lanes; stuck < lanes + lane_count; ++stuck) {
        if (stuck->state != State::at_warp) continue;
        for (const Thread* other = lanes; other < lanes + lane_count; ++other) {
            const bool arrived =
                other->state == State::at_warp && other->mask == stuck->mask && other->operation == stuck->operation;
            if (stuck->mask >> (other - lanes) & 1 && !arrived)
                fail("divergent mask: %s, but %s", describe(*stuck).c_str(), describe(*other).c_str());
        }
    }
}

// Until every lane has returned or waits for the block.
void run_warp(Thread* lanes, unsigned lane_count) {
    for (bool progress = true; progress;) {
        Thread** end = queue;
        for (unsigned lane = 0; lane < lane_count; ++lane)
            if (lanes[lane].state == State::ready) *end++ = &lanes[lane];
        *end = nullptr;
        arrange(queue, end);
        running = queue;
        rounds_in_pass = exponentials = 0;
        resume_next(scheduler);
        counts.rounds += rounds_in_pass;
        counts.most_rounds = std::max(counts.most_rounds, warp_rounds[(lanes - threads) / kLanes] += rounds_in_pass);

        progress = false;
        for (unsigned lane = 0; lane < lane_count; ++lane)
            if (lanes[lane].state == State::at_warp) progress |= complete_warp_operation(lanes, lane_count, lane);
    }
    check_no_lane_is_stuck(lanes, lane_count);
}

// Releases the barrier that all threads wait at; false if instead all have returned.
bool complete_barrier() {
    const Thread& first = threads[0];
    long count = 0;
    for (const Thread* thread = threads; thread < threads + thread_count; ++thread) {
        if (thread->state != first.state || (first.state == State::at_block && !same_site(thread->site, first.site)))
            fail("divergent barrier: %s, but %s", describe(first).c_str(), describe(*thread).c_str());
        count += thread->value;
    }
    if (first.state == State::returned) return false;
    ++counts.barriers;
    for (Thread* thread = threads; thread < threads + thread_count; ++thread) {
        thread->result = count;
        thread->state = State::ready;
    }
    return true;
}

void poison(Memory memory) {
    for (size_t at = 0; at < memory.bytes; at += sizeof(kPoison))
        memcpy(static_cast<char*>(memory.data) + at, &kPoison, std::min(sizeof(kPoison), memory.bytes - at));
}

// Mapped on first use and kept, with a guard below to catch overflow.
char* stack_of(unsigned rank) {
    static char* stacks[kMaxThreads];
    if (!stacks[rank]) {
        void* start =
            mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (start == MAP_FAILED) fail("no memory for the stack of thread %u", rank);
        mprotect(start, kGuardBytes, PROT_NONE);
        stacks[rank] = static_cast<char*>(start) + kGuardBytes;
    }
    return stacks[rank];
}

void run_block() {
    poison(launch->static_shared);
    poison(launch->dynamic_shared);
    for (unsigned rank = 0; rank < thread_count; ++rank) {
        // Staggered, or the tops of a warp's stacks would compete for the same cache sets.
        threads[rank].fiber.reset(stack_of(rank), kStackBytes - rank % kLanes * 384, thread_main);
        threads[rank].index = unflatten(rank, blockDim);
        threads[rank].state = State::ready;
    }
    do {
        for (unsigned warp : arranged_indices((thread_count + kLanes - 1) / kLanes))
            run_warp(threads + warp * kLanes, std::min(kLanes, thread_count - warp * kLanes));
    } while (complete_barrier());
}

// While one exists, a crash on this thread jumps to `landing`, so that a faulty kernel fails one test, not the run.
class CrashTrap {
  public:
    static inline sigjmp_buf landing;

    CrashTrap() {
        static char handler_stack[64 << 10];
        const stack_t stack = {handler_stack, 0, sizeof(handler_stack)};
        sigaltstack(&stack, &previous_stack);
        struct sigaction action = {};
        action.sa_handler = handle;
        action.sa_flags = SA_ONSTACK;
        owner = pthread_self();
        for (int signal : kSignals) sigaction(signal, &action, &previous[signal]);
    }
    ~CrashTrap() {
        for (int signal : kSignals) sigaction(signal, &previous[signal], nullptr);
        sigaltstack(&previous_stack, nullptr);
    }

  private:
    static constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
    static inline struct sigaction previous[NSIG];
    static inline pthread_t owner;
    stack_t previous_stack;

    static void handle(int signal) {
        if (pthread_equal(pthread_self(), owner)) siglongjmp(landing, signal);
        sigaction(signal, &previous[signal], nullptr);  // another thread's crash recurs, under its usual handler
    }
};

const char* crash_cause(int signal) {
    if (signal == SIGFPE) return "integer division by zero";
    if (signal == SIGILL || signal == SIGTRAP) return "misaligned access or array index out of bounds";
    return "illegal address";
}

}  // namespace

unsigned meet_block(bool predicate, Site site) {
    Thread& thread = **running;
    thread.site = site;
    thread.value = predicate;
    return suspend(State::at_block);
}

long meet_warp(Operation operation, unsigned mask, long value, unsigned source_lane, Site site) {
    Thread& thread = **running;
    thread.site = site;
    thread.operation = operation;
    thread.mask = mask;
    thread.value = value;
    thread.source_lane = source_lane;
    return suspend(State::at_warp);
}

void run(const Launch& requested) {
    launch = &requested;
    gridDim = launch->grid;
    blockDim = launch->block;
    dynamic_shared = launch->dynamic_shared.data;
    thread_count = blockDim.x * blockDim.y * blockDim.z;
    random_bits.seed();  // a failure recurs when its test is run alone
    const std::vector<unsigned> blocks = arranged_indices(gridDim.x * gridDim.y * gridDim.z);

    const CrashTrap trap;
    if (const int signal = sigsetjmp(CrashTrap::landing, true))
        fail("%s in thread (%u, %u, %u)", crash_cause(signal), threadIdx.x, threadIdx.y, threadIdx.z);
    for (unsigned block : blocks) {
        blockIdx = unflatten(block, gridDim);
        std::fill(std::begin(warp_operations), std::end(warp_operations), 0);
        std::fill(std::begin(warp_rounds), std::end(warp_rounds), 0);
        counts.warps += (thread_count + kLanes - 1) / kLanes;
        run_block();
    }
}

}  // namespace emulator
