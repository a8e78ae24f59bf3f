// The operations in which the formulas are written, for one float. cpu/lanes.h has them for a vector.
// A formula never branches on its values: it combines conditions with & and |, and chooses with select. It may skip
// work that is needed in no lane, by asking `any`.
#pragma once

#ifdef SPLATAD_CPU
#include <math.h>
#define SPLAT_FN inline __attribute__((always_inline))
#define SPLAT_LAMBDA __attribute__((always_inline))
#define SPLAT_UNROLL _Pragma("GCC unroll 32")
#define SPLAT_LOOP _Pragma("GCC unroll 1")
#else
#define SPLAT_FN __device__ __forceinline__
#define SPLAT_LAMBDA
#define SPLAT_UNROLL _Pragma("unroll")
#define SPLAT_LOOP _Pragma("unroll 1")
#endif

namespace splatad {

constexpr float kPi = 3.14159265358979f;
constexpr float kTau = 2.f * kPi;
constexpr float kLog2E = 1.44269504f;
constexpr float kHuge = 1e30f;

SPLAT_FN float select(bool condition, float yes, float no) { return condition ? yes : no; }
SPLAT_FN bool any(bool condition) { return condition; }
SPLAT_FN float min(float a, float b) { return a < b ? a : b; }
SPLAT_FN float max(float a, float b) { return a > b ? a : b; }
SPLAT_FN float abs(float x) { return ::fabsf(x); }
SPLAT_FN float sqrt(float x) { return ::sqrtf(x); }
SPLAT_FN float exp(float x) { return ::expf(x); }
SPLAT_FN float exp2_of_negative(float x) { return ::exp2f(x); }
SPLAT_FN float log(float x) { return ::logf(x); }
SPLAT_FN float round(float x) { return ::rintf(x); }
SPLAT_FN float atan2(float y, float x) { return ::atan2f(y, x); }

// A NaN becomes `low`.
template <class T, class Bound>
SPLAT_FN T clamp(T x, Bound low, Bound high) {
    return min(max(x, low), high);
}

// Our structures of numbers are also walked as arrays, to load, store and sum them.
template <template <class> class Record, class T>
SPLAT_FN T* fields(Record<T>& record) {
    return reinterpret_cast<T*>(&record);
}

template <template <class> class Record, class T>
SPLAT_FN const T* fields(const Record<T>& record) {
    return reinterpret_cast<const T*>(&record);
}

template <template <class> class Record>
constexpr int kFields = sizeof(Record<float>) / sizeof(float);

template <template <class> class Record, int Count = kFields<Record>>
SPLAT_FN Record<float> load(const float* rows, long long row) {
    Record<float> record{};
    SPLAT_UNROLL
    for (int i = 0; i < Count; ++i) fields(record)[i] = rows[row * Count + i];
    return record;
}

template <template <class> class Record, int Count = kFields<Record>>
SPLAT_FN void store(float* rows, long long row, const Record<float>& record) {
    SPLAT_UNROLL
    for (int i = 0; i < Count; ++i) rows[row * Count + i] = fields(record)[i];
}

}  // namespace splatad
