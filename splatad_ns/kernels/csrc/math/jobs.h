// Many small arrays in one launch. A table lists jobs, each of `size` items, which are cut into runs. A GPU gives a run
// to a block, and a CPU to a thread. SPLAT_JOB_KERNEL(name, Args) makes a kernel of `name(args, job, run)`.
#pragma once

#include "../training_arguments.h"
#include "pixels.h"

namespace splatad {

constexpr int kRunItems = 4096;

struct Run {
    int number, begin, end;

    // visit(items) for all of the run, with the items as a row of `Pixels`.
    template <class Visit>
    SPLAT_FN void for_items(Visit visit) const;

    // The sum of what each thread of the run gives. All must call it, and only its leader gets the sum.
    SPLAT_FN float total(float share) const;
    SPLAT_FN bool leads() const;
};

template <class Args, class Kernel>
SPLAT_FN void do_run(const Args& args, int number, Kernel kernel) {
    int index = 0;
    while (index + 1 < args.count && args.jobs[index + 1].first_run <= number) ++index;
    const int begin = (number - args.jobs[index].first_run) * kRunItems, left = args.jobs[index].size - begin;
    kernel(args.jobs[index], Run{number, begin, begin + (left < kRunItems ? left : kRunItems)});
}

}  // namespace splatad

#ifdef SPLATAD_CPU
#include "../cpu/jobs.h"
#else
#include "../cuda/jobs.cuh"
#endif
