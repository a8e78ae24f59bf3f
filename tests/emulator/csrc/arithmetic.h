// CUDA's mathematical functions, on the C library's. The fast approximations are computed at full precision.
#pragma once

#define EMULATOR_UNARY(name)         \
    extern "C" double name(double);  \
    extern "C" float name##f(float); \
    inline float name(float x) { return name##f(x); }
#define EMULATOR_BINARY(name, Second)               \
    extern "C" double name(double, Second(double)); \
    extern "C" float name##f(float, Second(float)); \
    inline float name(float x, Second(float) y) { return name##f(x, y); }
#define EMULATOR_SAME(T) T
#define EMULATOR_POINTER(T) T*
#define EMULATOR_INT(T) int
#define EMULATOR_INT_POINTER(T) int*

EMULATOR_UNARY(sqrt) EMULATOR_UNARY(cbrt) EMULATOR_UNARY(fabs) EMULATOR_UNARY(erf)
EMULATOR_UNARY(exp) EMULATOR_UNARY(exp2) EMULATOR_UNARY(expm1)
EMULATOR_UNARY(log) EMULATOR_UNARY(log2) EMULATOR_UNARY(log10) EMULATOR_UNARY(log1p)
EMULATOR_UNARY(sin) EMULATOR_UNARY(cos) EMULATOR_UNARY(tan)
EMULATOR_UNARY(asin) EMULATOR_UNARY(acos) EMULATOR_UNARY(atan)
EMULATOR_UNARY(sinh) EMULATOR_UNARY(cosh) EMULATOR_UNARY(tanh)
EMULATOR_UNARY(floor) EMULATOR_UNARY(ceil) EMULATOR_UNARY(trunc)
EMULATOR_UNARY(round) EMULATOR_UNARY(rint) EMULATOR_UNARY(nearbyint)
EMULATOR_BINARY(atan2, EMULATOR_SAME) EMULATOR_BINARY(pow, EMULATOR_SAME) EMULATOR_BINARY(hypot, EMULATOR_SAME)
EMULATOR_BINARY(fmod, EMULATOR_SAME) EMULATOR_BINARY(remainder, EMULATOR_SAME) EMULATOR_BINARY(copysign, EMULATOR_SAME)
EMULATOR_BINARY(modf, EMULATOR_POINTER) EMULATOR_BINARY(ldexp, EMULATOR_INT)
EMULATOR_BINARY(frexp, EMULATOR_INT_POINTER)

extern "C" float fmaf(float, float, float);
extern "C" void sincosf(float, float*, float*);

#define EMULATOR_FLOATING(T)                                   \
    inline T min(T a, T b) { return a < b || b != b ? a : b; } \
    inline T max(T a, T b) { return a > b || b != b ? a : b; } \
    inline T fmin(T a, T b) { return min(a, b); }              \
    inline T fmax(T a, T b) { return max(a, b); }              \
    inline T abs(T x) { return fabs(x); }                      \
    inline T rsqrt(T x) { return 1 / sqrt(x); }                \
    inline bool isnan(T x) { return __builtin_isnan(x); }      \
    inline bool isinf(T x) { return __builtin_isinf(x); }      \
    inline bool isfinite(T x) { return __builtin_isfinite(x); }
EMULATOR_FLOATING(float)
EMULATOR_FLOATING(double)

#define EMULATOR_INTEGER(T)                                                     \
    inline T min(T a, T b) { return a < b ? a : b; }                            \
    inline T max(T a, T b) { return a > b ? a : b; }                            \
    inline unsigned T min(unsigned T a, unsigned T b) { return a < b ? a : b; } \
    inline unsigned T max(unsigned T a, unsigned T b) { return a > b ? a : b; } \
    inline T abs(T x) { return x < 0 ? -x : x; }
EMULATOR_INTEGER(int)
EMULATOR_INTEGER(long)
EMULATOR_INTEGER(long long)

inline float fminf(float a, float b) { return min(a, b); }
inline float fmaxf(float a, float b) { return max(a, b); }
inline float rsqrtf(float x) { return rsqrt(x); }
inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __sinf(float x) { return sinf(x); }
inline float __cosf(float x) { return cosf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __saturatef(float x) { return min(max(x, 0.f), 1.f); }

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
