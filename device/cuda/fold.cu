// The reductions of internal/kernels, bit for bit, NaN payloads aside. After a change, run ./generate.
//
// A rule names an Element and a Partial, and says how to widen, merge and finish.
// One loop serves every rule, and each kernel is named after its type and operator.
#include <cuda_fp16.h>
#include <stdint.h>
#include <string.h>

#include <type_traits>

#define INLINE __device__ __forceinline__

// Launch is the launch of fold.go.
struct Launch {
  void *dst;
  uint64_t count;
  uint64_t partials;  // Bit i marks operand i as a partial result.
  int32_t operandCount;
  int32_t ranks;
  int32_t keepPartial;
  int32_t aligned;  // Every address is a multiple of a Vector's size.
  const void *operands[64];
};

struct alignas(16) Vector { uint32_t words[4]; };

template <class To, class From> INLINE To bitsAs(const From &from) {
  static_assert(sizeof(To) == sizeof(From), "the sizes differ");
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class F> struct Complex {
  F re, im;
  INLINE Complex operator+(Complex y) const { return {re + y.re, im + y.im}; }
  INLINE Complex operator*(Complex y) const { return {re * y.re - im * y.im, re * y.im + im * y.re}; }
  INLINE Complex operator/(int32_t n) const { return {re / F(n), im / F(n)}; }
};

// Int128 is aligned to 8 bytes, unlike the compiler's. A sum needs at most 80 bits, so the top one is always a sign.
struct Int128 {
  uint64_t low, high;
  Int128() = default;
  INLINE Int128(uint64_t low, uint64_t high) : low(low), high(high) {}
  INLINE Int128(uint64_t e) : low(e), high(0) {}
  INLINE Int128(int64_t e) : low(e), high(e >> 63) {}
  INLINE Int128 operator+(Int128 y) const { return {low + y.low, high + y.high + (low + y.low < low)}; }

  // The low word of the quotient, truncated toward zero, by long division in 32-bit digits.
  INLINE uint64_t operator/(int32_t n) const {
    uint64_t sign = int64_t(high) >> 63;
    Int128 size = Int128(low ^ sign, high ^ sign) + Int128(sign & 1);
    uint64_t upper = size.high % n << 32 | size.low >> 32;
    uint64_t lower = upper % n << 32 | uint32_t(size.low);
    return ((upper / n << 32 | lower / n) ^ sign) - sign;
  }
};

// Formats: how elements are stored, and what they are computed in.

template <class E, class P = E> struct Number {
  using Element = E;
  using Partial = P;
  static INLINE P widen(E e) { return P(e); }
  template <class T> static INLINE E narrow(T value) { return E(value); }
};

struct Bool : Number<uint8_t> {
  static INLINE uint8_t widen(uint8_t e) { return e != 0; }
};

struct Float16 : Number<uint16_t, float> {
  static INLINE float widen(uint16_t e) { return __half2float(__half_raw{e}); }
  static INLINE uint16_t narrow(float f) { return __half_raw(__float2half_rn(f)).x; }
};

struct BFloat16 : Number<uint16_t, float> {
  static INLINE float widen(uint16_t e) { return bitsAs<float>(uint32_t(e) << 16); }
  static INLINE uint16_t narrow(float f) {
    uint32_t bits = bitsAs<uint32_t>(f);
    // Rounding could turn a NaN into an infinity or a zero.
    return f != f ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

// Rules: an operator on a format.

#define RULE(Name, expression) \
  template <class Format> struct Name : Format { \
    using P = typename Format::Partial; \
    static INLINE P merge(P a, P b) { return expression; } \
    static INLINE typename Format::Element finish(P p, int32_t) { return Format::narrow(p); } \
  };

// C++ would multiply these as int, which may not overflow.
INLINE uint16_t times(uint16_t a, uint16_t b) { return uint32_t(a) * b; }
template <class T> INLINE T times(T a, T b) { return a * b; }

RULE(Sum, a + b)
RULE(Prod, times(a, b))
RULE(Min, b < a ? b : a)
RULE(Max, b > a ? b : a)
RULE(And, a & b)
RULE(Or, a | b)
RULE(Xor, a ^ b)

template <class Format> struct Avg : Sum<Format> {
  static INLINE typename Format::Element finish(typename Format::Partial p, int32_t ranks) {
    return Format::narrow(p / ranks);
  }
};

// Pick is the min or max of floats. It compares their bits, so that a NaN wins and -0 is below +0.
template <class Bits, Bits infinity, bool greatest> struct Pick : Number<Bits> {
  static constexpr Bits magnitude = ~0ull >> (65 - 8 * sizeof(Bits));
  static INLINE Bits key(Bits f) { return f < 0 ? f ^ magnitude : f; }
  static INLINE Bits merge(Bits a, Bits b) {
    bool better = greatest ? key(b) > key(a) : key(b) < key(a);
    return (a & magnitude) <= infinity && (better || (b & magnitude) > infinity) ? b : a;
  }
  static INLINE Bits finish(Bits p, int32_t) { return p; }
};

// The loop.

// A Run is n neighbouring values. If aligned, they fill whole Vectors and move as such.
template <class T, int n, bool aligned> struct Run {
  T values[n];
  using Piece = std::conditional_t<aligned, Vector, T>;
  struct Unit { Piece pieces[n * sizeof(T) / sizeof(Piece)]; };

  static INLINE Run load(const void *base, uint64_t index) {
    Unit unit = static_cast<const Unit *>(base)[index];
    return bitsAs<Run>(unit);
  }
  INLINE void store(void *base, uint64_t index) const { static_cast<Unit *>(base)[index] = bitsAs<Unit>(*this); }
};

// foldRun reads every operand before it writes, so dst may be one of them.
template <class Rule, int n, bool aligned> INLINE void foldRun(const Launch &launch, uint64_t index) {
  using Elements = Run<typename Rule::Element, n, aligned>;
  using Partials = Run<typename Rule::Partial, n, aligned>;
  constexpr bool widens = sizeof(Partials) != sizeof(Elements);

  auto operand = [&](int which) {
    if (widens && launch.partials >> which & 1) return Partials::load(launch.operands[which], index);
    Elements elements = Elements::load(launch.operands[which], index);
    Partials wide;
#pragma unroll
    for (int i = 0; i < n; i++) wide.values[i] = Rule::widen(elements.values[i]);
    return wide;
  };

  Partials total = operand(0);
#pragma unroll 1
  for (int which = 1; which < launch.operandCount; which++) {
    Partials next = operand(which);
#pragma unroll
    for (int i = 0; i < n; i++) total.values[i] = Rule::merge(total.values[i], next.values[i]);
  }
  if (launch.keepPartial) return total.store(launch.dst, index);

  Elements result;
#pragma unroll
  for (int i = 0; i < n; i++) result.values[i] = Rule::finish(total.values[i], launch.ranks);
  result.store(launch.dst, index);
}

template <class Rule> INLINE void fold(const Launch &launch) {
  constexpr int n = sizeof(Vector) / sizeof(typename Rule::Element);
  uint64_t thread = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x, threads = uint64_t(gridDim.x) * blockDim.x;
  uint64_t runs = launch.aligned ? launch.count / n : 0;
#pragma unroll 1
  for (uint64_t i = thread; i < runs; i += threads) foldRun<Rule, n, true>(launch, i);
#pragma unroll 1
  for (uint64_t i = runs * n + thread; i < launch.count; i += threads) foldRun<Rule, 1, false>(launch, i);
}

// The kernels. Those that are missing would be the same as another: see kernelName in kernels.go.

#define KERNEL(name, ...) \
  extern "C" __global__ void name(const Launch launch) { fold<__VA_ARGS__>(launch); }

#define ORDERED(type, Wide) \
  KERNEL(type##_min, Min<Number<type##_t>>) \
  KERNEL(type##_max, Max<Number<type##_t>>) \
  KERNEL(type##_avg, Avg<Number<type##_t, Wide>>)

#define INTEGERS(type, SignedWide, UnsignedWide) \
  ORDERED(type, SignedWide) \
  ORDERED(u##type, UnsignedWide) \
  KERNEL(u##type##_sum, Sum<Number<u##type##_t>>) \
  KERNEL(u##type##_prod, Prod<Number<u##type##_t>>) \
  KERNEL(u##type##_and, And<Number<u##type##_t>>) \
  KERNEL(u##type##_or, Or<Number<u##type##_t>>) \
  KERNEL(u##type##_xor, Xor<Number<u##type##_t>>)

#define ARITHMETIC(type, Format) \
  KERNEL(type##_sum, Sum<Format>) \
  KERNEL(type##_prod, Prod<Format>) \
  KERNEL(type##_avg, Avg<Format>)

#define FLOAT(type, Format, Bits, infinity) \
  ARITHMETIC(type, Format) \
  KERNEL(type##_min, Pick<Bits, infinity, false>) \
  KERNEL(type##_max, Pick<Bits, infinity, true>)

KERNEL(bool_and, And<Bool>)
KERNEL(bool_or, Or<Bool>)
KERNEL(bool_xor, Xor<Bool>)
INTEGERS(int8, int32_t, uint32_t)
INTEGERS(int16, int32_t, uint32_t)
INTEGERS(int32, int64_t, uint64_t)
INTEGERS(int64, Int128, Int128)
FLOAT(float16, Float16, int16_t, 0x7c00)
FLOAT(bfloat16, BFloat16, int16_t, 0x7f80)
FLOAT(float32, Number<float>, int32_t, 0x7f800000)
FLOAT(float64, Number<double>, int64_t, 0x7ff0000000000000)
ARITHMETIC(complex64, Number<Complex<float>>)
ARITHMETIC(complex128, Number<Complex<double>>)
