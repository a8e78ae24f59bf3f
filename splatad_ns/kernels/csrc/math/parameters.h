// What a step does with the scene's many small parameters: it looks them up, penalises them and moves them.
#pragma once

#include "fused_adam.h"
#include "jobs.h"

namespace splatad::job {

template <class Visit>
SPLAT_FN void for_each_item(const Run& run, Visit visit) {
    run.for_items([&](const Pixels& items) { items.one_by_one([&](long long item, int) { visit(int(item)); }); });
}

// The items are the result's.
SPLAT_FN void gather_forward(const GatherJobs&, const GatherJob& job, const Run& run) {
    for_each_item(run, [&](int item) {
        const int line = item / job.width, place = item - job.blank * job.width;
        float sum = 0.f;
        SPLAT_UNROLL
        for (int k = 0; k < 4; ++k)
            if (k < job.rows && place >= 0)
                sum += job.weights[k] * job.source[(job.first + k) * job.height * job.width + place];
        job.target[line * job.stride + job.column + item % job.width] = sum;
    });
}

// The items are the table's.
SPLAT_FN void gather_backward(const GatherJobs&, const GatherJob& job, const Run& run) {
    const int row_size = job.height * job.width;
    for_each_item(run, [&](int item) {
        float gradient = 0.f;
        SPLAT_UNROLL
        for (int k = 0; k < 4; ++k) {
            const int place = item - (job.first + k) * row_size;
            if (k >= job.rows || place < 0 || place >= row_size) continue;
            const int line = job.blank + place / job.width;
            gradient = job.weights[k] * job.source[line * job.stride + job.column + place % job.width];
        }
        job.target[item] = gradient;
    });
}

// An item's share of a penalty, and the whole penalty's derivative by it. That of a norm is 0 at 0.
SPLAT_FN Vec2<float> penalty_at(const PenaltyJob& job, int item, int place) {
    const float x = job.values[place];
    float term = job.square * x * x, slope = 2.f * job.square * x;
    if (job.norm != 0.f) {
        const float* row = job.values + place - item % job.columns;
        float square = 0.f;
        for (int column = 0; column < job.columns; ++column) square += row[column] * row[column];
        const float pull = square == 0.f ? 0.f : job.norm * x / sqrt(square);
        term += pull * x, slope += pull;
    }
    if (job.sigmoid != 0.f) {
        const float sigmoid = 1.f / (1.f + exp(-x));
        term += job.sigmoid * sigmoid, slope += job.sigmoid * sigmoid * (1.f - sigmoid);
    }
    SPLAT_UNROLL
    for (int axis = 0; axis < 4; ++axis) {
        if (job.differences[axis] == 0.f) continue;
        const int along = item / job.steps[axis] % job.lengths[axis];
        const int apart = job.steps[axis] == job.columns ? job.stride : job.steps[axis];
        const float rise = along > 0 ? x - job.values[place - apart] : 0.f;
        const float next_rise = along + 1 < job.lengths[axis] ? job.values[place + apart] - x : 0.f;
        term += job.differences[axis] * rise * rise, slope += 2.f * job.differences[axis] * (rise - next_rise);
    }
    return {term, slope};
}

SPLAT_FN void penalise(const PenaltyJobs& args, const PenaltyJob& job, const Run& run) {
    float share = 0.f;
    for_each_item(run, [&](int item) {
        const int place = job.start + item / job.columns * job.stride + item % job.columns;
        const Vec2<float> penalty = penalty_at(job, item, place);
        share += penalty.x;
        if (job.gradients) job.gradients[place] += penalty.y;
    });
    const float sum = run.total(share);
    for (int term = 0; term < args.terms && run.leads(); ++term)
        args.sums[term * args.runs + run.number] = term == job.term ? sum : 0.f;
}

SPLAT_FN void adam_steps(const AdamJobs& args, const AdamJob& job, const Run& run) {
    const Adam adam(args, job);
    run.for_items([&](const Pixels& items) {
        const Real value = items.get(job.values), gradient = items.get(job.gradients) + job.decay * value;
        Real first = items.get(job.first), second = items.get(job.second);
        items.set(job.values, adam.step(args, value, gradient, first, second));
        items.set(job.first, first);
        items.set(job.second, second);
    });
}

}  // namespace splatad::job
