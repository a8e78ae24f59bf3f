// Small vectors and matrices.
#pragma once

#include "scalar.h"

namespace splatad {

template <class T>
struct Vec2 {
    T x, y;
};

template <class T>
struct Vec3 {
    T x, y, z;
};

template <class T>
struct Quat {
    T w, x, y, z;
};

// A symmetric 2×2 matrix. As a gradient, `xy` is that of both off-diagonal entries together.
template <class T>
struct Sym2 {
    T xx, xy, yy;
};

// By rows.
template <class T>
struct Mat3 {
    Vec3<T> x, y, z;
};

template <class T>
SPLAT_FN Vec3<T> operator+(const Vec3<T>& a, const Vec3<T>& b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z};
}

template <class T>
SPLAT_FN Vec3<T> operator-(const Vec3<T>& a, const Vec3<T>& b) {
    return {a.x - b.x, a.y - b.y, a.z - b.z};
}

template <class T>
SPLAT_FN Vec3<T> operator*(const Vec3<T>& a, const T& factor) {
    return {a.x * factor, a.y * factor, a.z * factor};
}

template <class T>
SPLAT_FN T dot(const Vec3<T>& a, const Vec3<T>& b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class T>
SPLAT_FN T length(const Vec3<T>& a) {
    return sqrt(dot(a, a));
}

template <class T>
SPLAT_FN Vec3<T> cross(const Vec3<T>& a, const Vec3<T>& b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// a bᵀ
template <class T>
SPLAT_FN Mat3<T> outer(const Vec3<T>& a, const Vec3<T>& b) {
    return {b * a.x, b * a.y, b * a.z};
}

template <class T>
SPLAT_FN Mat3<T> transpose(const Mat3<T>& m) {
    return {{m.x.x, m.y.x, m.z.x}, {m.x.y, m.y.y, m.z.y}, {m.x.z, m.y.z, m.z.z}};
}

template <class T>
SPLAT_FN Mat3<T> operator+(const Mat3<T>& a, const Mat3<T>& b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z};
}

template <class T>
SPLAT_FN Vec3<T> operator*(const Mat3<T>& m, const Vec3<T>& v) {
    return {dot(m.x, v), dot(m.y, v), dot(m.z, v)};
}

// vᵀ M
template <class T>
SPLAT_FN Vec3<T> operator*(const Vec3<T>& v, const Mat3<T>& m) {
    return m.x * v.x + m.y * v.y + m.z * v.z;
}

template <class T>
SPLAT_FN Mat3<T> operator*(const Mat3<T>& a, const Mat3<T>& b) {
    return {a.x * b, a.y * b, a.z * b};
}

template <class T>
SPLAT_FN Vec2<T> operator*(const Sym2<T>& m, const Vec2<T>& v) {
    return {m.xx * v.x + m.xy * v.y, m.xy * v.x + m.yy * v.y};
}

template <class T>
SPLAT_FN T determinant(const Sym2<T>& m) {
    return m.xx * m.yy - m.xy * m.xy;
}

}  // namespace splatad
