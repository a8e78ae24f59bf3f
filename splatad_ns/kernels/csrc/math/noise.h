// Random numbers, noise and filtered patterns. The hash is in integers, so every device draws the same numbers.
#pragma once

#include "linear.h"

namespace splatad {

// cpu/words.h has these for a vector.
SPLAT_FN unsigned to_word(float whole) { return unsigned(int(whole)); }
SPLAT_FN float to_number(unsigned word) { return float(int(word)); }
SPLAT_FN unsigned select_word(bool condition, unsigned yes, unsigned no) { return condition ? yes : no; }
SPLAT_FN float any_lane(float x) { return x; }

template <class T>
using MaskOf = decltype(T() < T());

template <class T>
using WordOf = decltype(to_word(T()));

template <class T>
SPLAT_FN T round_down(T x) {
    const T nearest = round(x);
    return select(nearest > x, nearest - 1.f, nearest);
}

template <class T>
SPLAT_FN T mix(T a, T b, T share) {
    return a + (b - a) * share;
}

template <class T>
SPLAT_FN Vec3<T> mix(const Vec3<T>& a, const Vec3<T>& b, T share) {
    return {mix(a.x, b.x, share), mix(a.y, b.y, share), mix(a.z, b.z, share)};
}

// Rises smoothly from 0 at `from` to 1 at `to`, which may be the smaller.
template <class T>
SPLAT_FN T ramp(T x, float from, float to) {
    const T share = clamp((x - from) * (1.f / (to - from)), 0.f, 1.f);
    return share * share * (3.f - 2.f * share);
}

// Close to sin(2π turns).
template <class T>
SPLAT_FN T wave(T turns) {
    const T phase = turns - round(turns);
    return 8.f * phase * (1.f - 2.f * abs(phase));
}

template <class Word>
SPLAT_FN Word scramble(Word word) {
    word = (word ^ (word >> 15)) * 0x2c1b3c6du;
    word = (word ^ (word >> 12)) * 0x297a2d39u;
    return word ^ (word >> 15);
}

// Of a cell, whose coordinates are whole numbers.
template <class T>
SPLAT_FN WordOf<T> hash(T x, T y, unsigned seed) {
    return scramble(to_word(x) * 0x8da6b343u + to_word(y) * 0xd8163841u + seed * 0x9e3779b9u);
}

// One of a hash's four bytes, as a number from −1 to 1.
template <class Word>
SPLAT_FN auto draw(Word word, int byte) {
    return to_number((word >> (8 * byte)) & 255u) * (2.f / 255.f) - 1.f;
}

// Value noise from −1 to 1, with features of size 1.
template <class T>
SPLAT_FN T noise(T x, T y, unsigned seed) {
    const T i = round_down(x), j = round_down(y), u = ramp(x - i, 0.f, 1.f), v = ramp(y - j, 0.f, 1.f);
    const T low = mix(draw(hash(i, j, seed), 0), draw(hash(i + 1.f, j, seed), 0), u);
    const T high = mix(draw(hash(i, j + 1.f, seed), 0), draw(hash(i + 1.f, j + 1.f, seed), 0), u);
    return mix(low, high, v);
}

// Octaves from `size` down, each a third as large as the last and turned against it. One fades out before a ray that
// is `blur` wide would alias it.
template <class T>
SPLAT_FN T octaves(T x, T y, T blur, float size, int count, unsigned seed) {
    T sum = 0.f;
    for (int octave = 0; octave < count && any(blur < size); ++octave, size *= 1.f / 3.f) {
        const T turned = 0.8f * x + 0.6f * y;
        y = 0.8f * y - 0.6f * x;
        x = turned;
        sum = sum + noise(x * (1.f / size), y * (1.f / size), seed + octave) * ramp(blur, size, 0.3f * size);
    }
    return sum;
}

// The share of x ± blur / 2 that lies within `half` of a whole number.
template <class T>
SPLAT_FN T stripes(T x, float half, T blur) {
    x = x - round(x);
    const T low = x - 0.5f * blur, high = x + 0.5f * blur, first = round(low), last = round(high);
    return ((last - first) * (2.f * half) + clamp(high - last, -half, half) - clamp(low - first, -half, half)) / blur;
}

// The share of x ± blur / 2 that lies above 0.
template <class T>
SPLAT_FN T above(T x, T blur) {
    return clamp(x / blur + 0.5f, 0.f, 1.f);
}

}  // namespace splatad
