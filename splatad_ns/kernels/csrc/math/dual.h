// Dual numbers: a value with its derivative along one direction. A formula that is run on them differentiates itself.
#pragma once

#include "scalar.h"

namespace splatad {

template <class T>
struct Dual {
    T value, slope;

    Dual() = default;
    SPLAT_FN Dual(float constant) : value(constant), slope(0.f) {}
    SPLAT_FN Dual(const T& value, const T& slope) : value(value), slope(slope) {}

    friend SPLAT_FN Dual operator-(const Dual& a) { return {-a.value, -a.slope}; }
    friend SPLAT_FN Dual operator+(const Dual& a, const Dual& b) { return {a.value + b.value, a.slope + b.slope}; }
    friend SPLAT_FN Dual operator-(const Dual& a, const Dual& b) { return {a.value - b.value, a.slope - b.slope}; }
    friend SPLAT_FN Dual operator*(float a, const Dual& b) { return {a * b.value, a * b.slope}; }
    friend SPLAT_FN auto operator<(const Dual& a, const Dual& b) { return a.value < b.value; }

    friend SPLAT_FN Dual operator*(const Dual& a, const Dual& b) {
        return {a.value * b.value, a.slope * b.value + a.value * b.slope};
    }

    friend SPLAT_FN Dual operator/(const Dual& a, const Dual& b) {
        const T inverse = 1.f / b.value, quotient = a.value * inverse;
        return {quotient, (a.slope - quotient * b.slope) * inverse};
    }
};

template <class T>
SPLAT_FN Dual<T> sqrt(const Dual<T>& x) {
    const T root = sqrt(x.value);
    return {root, 0.5f * x.slope / root};
}

template <class T>
SPLAT_FN Dual<T> atan2(const Dual<T>& y, const Dual<T>& x) {
    return {atan2(y.value, x.value), (x.value * y.slope - y.value * x.slope) / (x.value * x.value + y.value * y.value)};
}

template <class Condition, class T>
SPLAT_FN Dual<T> select(const Condition& condition, const Dual<T>& yes, const Dual<T>& no) {
    return {select(condition, yes.value, no.value), select(condition, yes.slope, no.slope)};
}

}  // namespace splatad
