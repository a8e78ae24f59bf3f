// The runs of math/jobs.h on the CPU.
#pragma once

namespace splatad {

template <class Visit>
SPLAT_FN void Run::for_items(Visit visit) const {
    int item = begin;
    for (; item + kLanes <= end; item += kLanes) visit(Pixels{1, end, 0, item, kLanes});
    if (item < end) visit(Pixels{1, end, 0, item, end - item});
}

SPLAT_FN float Run::total(float share) const { return share; }
SPLAT_FN bool Run::leads() const { return true; }

template <class Args, class Kernel>
void for_all_runs(const Args& args, int threads, Kernel kernel) {
#pragma omp parallel for num_threads(threads) schedule(dynamic, 4) if (args.runs > 2 * args.count)
    for (int number = 0; number < args.runs; ++number) do_run(args, number, kernel);
}

}  // namespace splatad

// For module.cpp, which has `module` and `define`.
#define SPLAT_JOB_KERNEL(name, Args)                                                                       \
    define(module, #name, +[](const Args& args, int threads) {                                             \
        for_all_runs(args, threads, [&](auto one, Run run) SPLAT_LAMBDA { job::name(args, one, run); });   \
    });
