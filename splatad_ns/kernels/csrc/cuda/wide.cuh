// Rows moved 16 bytes at a time, which takes a quarter of the memory instructions. Arrays whose rows are whole
// float4s must start on one; `backend.aligned` sees to that.
#pragma once

#include "../math/scalar.h"

namespace splatad {

template <int kCount>
SPLAT_FN void copy_floats(float* to, const float* from) {
    if constexpr (kCount % 4 == 0) {
        SPLAT_UNROLL
        for (int i = 0; i < kCount / 4; ++i)
            reinterpret_cast<float4*>(to)[i] = reinterpret_cast<const float4*>(from)[i];
    } else {
        SPLAT_UNROLL
        for (int i = 0; i < kCount; ++i) to[i] = from[i];
    }
}

template <template <class> class Record, int kCount>
SPLAT_FN Record<float> load_wide(const float* rows, long long row) {
    __align__(16) float values[kCount];
    copy_floats<kCount>(values, rows + row * kCount);
    return load<Record, kCount>(values, 0);
}

template <template <class> class Record, int kCount>
SPLAT_FN void store_wide(float* rows, long long row, const Record<float>& record) {
    __align__(16) float values[kCount];
    store<Record, kCount>(values, 0, record);
    copy_floats<kCount>(rows + row * kCount, values);
}

}  // namespace splatad
