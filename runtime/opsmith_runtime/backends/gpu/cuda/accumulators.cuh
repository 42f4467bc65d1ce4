// A thread's running value of a reduction. Its `partial()` merges with those of other threads.
#pragma once

// Any reduction but a sum of floats. `Step` is a formula of the value so far and one more.
template <class T, auto Step>
struct Fold {
  T value;

  template <class Chunk>
  __device__ __forceinline__ void open(const Chunk &) {}
  __device__ __forceinline__ void add(int, T next) { Step(value, next, &value); }
  template <class Chunk>
  __device__ __forceinline__ void close(const Chunk &) {}

  __device__ __forceinline__ Fold partial() const { return *this; }
  __device__ __forceinline__ void merge(Fold other) { add(0, other.value); }
  __device__ __forceinline__ T result() const { return value; }
};

struct PlainTotal {
  double sum;

  __device__ __forceinline__ void add(double term) { sum += term; }
  __device__ __forceinline__ void merge(PlainTotal other) { add(other.sum); }
  __device__ __forceinline__ double result() const { return sum; }
};

// Carries the rounding errors too, by Knuth's two-sum.
struct CompensatedTotal {
  double sum, error;

  __device__ __forceinline__ void add(double term) {
    const double rounded = sum + term, taken = rounded - sum;
    error += (sum - (rounded - taken)) + (term - taken);
    sum = rounded;
  }
  __device__ __forceinline__ void merge(CompensatedTotal other) {
    add(other.sum);
    error += other.error;
  }
  // Past an overflow or an infinite term, the error is NaN and the sum is the answer.
  __device__ __forceinline__ double result() const { return error == error ? sum + error : sum; }
};

// Short blocks are summed in `T` and then added to a more exact total. The error is thus that of
// a block, however long the row.
template <class T, class Total>
struct BlockedSum {
  static constexpr int block_length = 8;

  Total total;
  T block;

  template <class Chunk>
  __device__ __forceinline__ void open(const Chunk &) { block = 0; }
  __device__ __forceinline__ void add(int slot, T term) {
    if (slot > 0 && slot % block_length == 0) {
      total.add(block);
      block = 0;
    }
    block += term;
  }
  template <class Chunk>
  __device__ __forceinline__ void close(const Chunk &) { total.add(block); }

  __device__ __forceinline__ Total partial() const { return total; }
};

using Float32Sum = BlockedSum<float, PlainTotal>;
using Float64Sum = BlockedSum<double, CompensatedTotal>;
