// Enough of CUDA for g++ to run a kernel.
// It includes no C++ header, since each would double the time of a compile.

#include "fibers.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define memcpy __builtin_memcpy

// Blocks run one after another.
#define __shared__ static

inline void __syncthreads() { fibers::wait(fibers::block); }
inline void __syncwarp() { fibers::wait(fibers::warp); }

inline unsigned __shfl_sync(unsigned mask, unsigned value, unsigned lane) {
  static unsigned offered[fibers::most];
  if (mask != ~0u || lane > 31) __builtin_trap();
  offered[threadIdx.x] = value;
  __syncwarp();
  value = offered[threadIdx.x / 32 * 32 + lane];
  __syncwarp();
  return value;
}
inline unsigned __shfl_xor_sync(unsigned mask, unsigned value, unsigned bits) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ bits);
}
inline bool __any_sync(unsigned mask, bool value) {
  for (unsigned bit = 1; bit < 32; bit *= 2) value |= __shfl_xor_sync(mask, value, bit);
  return value;
}

inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

// In place of ptx.cuh.
inline float float32_from_float16(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
inline unsigned short float16_from_float32(float x) {
  return __builtin_bit_cast(unsigned short, (_Float16)x);
}
inline unsigned short float16_from_float64(double x) {
  return __builtin_bit_cast(unsigned short, (_Float16)x);
}

#define UNARY(name) \
  static inline float name(float x) { return __builtin_##name##f(x); } \
  static inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name) \
  static inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  static inline double name(double x, double y) { return __builtin_##name(x, y); }

UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(sqrt) UNARY(erf) UNARY(erfc)
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(pow) BINARY(fmod) BINARY(atan2) BINARY(hypot) BINARY(nextafter) BINARY(copysign)
static inline float ldexp(float x, int n) { return __builtin_ldexpf(x, n); }
static inline double ldexp(double x, int n) { return __builtin_ldexp(x, n); }

struct Argument {
  const void *bytes;
  unsigned long long size;
};

template <class T>
struct Parameter {
  T value;
  Parameter(const Argument *&next, bool &fits) : value() {
    fits = fits && next->size == sizeof(T);
    if (fits) memcpy(&value, next++->bytes, sizeof(T));
  }
};

// Unlike the driver, this refuses arguments of the wrong number or size. An empty one ends them.
template <class... Types>
bool run_grid(void (*kernel)(Types...), fibers::Grid grid, const Argument *next) {
  bool fits = true;
  struct Call {
    Call(void (*kernel)(Types...), fibers::Grid grid, Parameter<Types>... given, bool complete) {
      auto thread = [&] { kernel(given.value...); };
      if (complete) fibers::run(grid, [](void *call) { (*(decltype(thread) *)call)(); }, &thread);
    }
  };
  // Braces evaluate from left to right.
  Call{kernel, grid, Parameter<Types>(next, fits)..., fits = fits && !next->size};
  return fits;
}

#define EXPORT(kernel) \
  extern "C" bool run_##kernel(unsigned blocks, unsigned threads, bool backwards, char *stacks, \
                               const Argument *arguments) { \
    return run_grid(kernel, {blocks, threads, backwards, stacks}, arguments); \
  }
