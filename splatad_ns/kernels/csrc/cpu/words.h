// The integer operations of math/noise.h, for a vector.
#pragma once

#include "lanes.h"

namespace splatad {

using Words = uint32_t __attribute__((vector_size(4 * kLanes)));

SPLAT_FN Words to_word(Lanes whole) { return Words(__builtin_convertvector(whole.v, Mask)); }
SPLAT_FN Lanes to_number(Words word) { return __builtin_convertvector(Mask(word), Floats); }
SPLAT_FN Words select_word(Mask condition, Words yes, Words no) { return condition ? yes : no; }
SPLAT_FN float any_lane(Lanes x) { return x.v[0]; }

}  // namespace splatad
