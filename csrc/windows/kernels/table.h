// The kernel for each method, reduction and input. This is compiled once for each instruction set.
//
// No switch here has a default. So the compiler points to each when a reduction is added, and a
// combination that has no kernel is an error, and never runs another's.
#pragma once

#include "windows/kernels/copies.h"
#include "windows/kernels/direct.h"
#include "windows/kernels/rolled.h"
#include "windows/kernels/scan.h"
#include "windows/kernels/shuffled.h"
#include "windows/kernels/stretches.h"

namespace jaxpool::windows::JAXPOOL_ISA {

using FloatSum = Sum<float>;
using IntegerSum = Sum<std::uint32_t>;
using FloatMax = Max<float>;
using ByteMax = Max<std::uint8_t>;

template <class Op>
using States = Stored<Op, kReadsCodes<Op>>;

template <class T>
constexpr Type kTypeOf = std::is_same_v<T, float>           ? Type::kFloat32
                         : std::is_same_v<T, Bfloat16>      ? Type::kBfloat16
                         : std::is_same_v<T, Float16>       ? Type::kFloat16
                         : std::is_same_v<T, std::uint8_t>  ? Type::kUint8
                         : std::is_same_v<T, std::int8_t>   ? Type::kInt8
                         : std::is_same_v<T, std::uint16_t> ? Type::kUint16
                         : std::is_same_v<T, std::int16_t>  ? Type::kInt16
                                                            : Type::kOther;

// `Ts` are the types that an operand of the reduction may have.
template <class Op, class... Ts>
Kernel* direct_for(Input input, Type type) {
  if constexpr (Op::kCodes == Codes::kFound) {
    if (input == Input::kValues) return pool_directly<Op, Stored<Op, false>>;
  }
  if (input != Input::kOperand) return pool_directly<Op, States<Op>>;
  Kernel* found = nullptr;
  ((type == kTypeOf<Ts> ? found = pool_directly<Op, Operand<Op, Ts>> : found), ...);
  if (!found) no_such_kernel();
  return found;
}

inline Kernel* find_direct(Reduction reduction, Input input, Type type) {
  using std::int16_t, std::int8_t, std::uint16_t, std::uint8_t;
  switch (reduction) {
    case Reduction::kSum:
      return direct_for<FloatSum, float, Bfloat16, Float16>(input, type);
    case Reduction::kIntegerSum:
      return direct_for<IntegerSum, uint8_t, int8_t, uint16_t, int16_t>(input, type);
    case Reduction::kMax:
      return direct_for<FloatMax, float, Bfloat16, Float16, uint8_t, int8_t>(input, type);
    case Reduction::kByteMax:
      // The flip has made int8 look like uint8.
      return direct_for<ByteMax, uint8_t>(input, is_byte(type) ? Type::kUint8 : type);
    case Reduction::kArgmax:
      return direct_for<Argmax, float, Bfloat16, Float16, uint8_t, int8_t>(input, type);
    case Reduction::kRoute:
      return direct_for<Route<false>, float, Bfloat16, Float16>(input, type);
    case Reduction::kRouteOnward:
      return direct_for<Route<true>, float, Bfloat16, Float16>(input, type);
  }
  no_such_kernel();
}

// Going forward, windows lie at least as far apart as cells. Going backward it is the reverse.
template <class Op, bool kForward, bool kBackward, class Source = States<Op>>
Kernel* shuffled_for(Fetch fetch) {
  if (fetch == Fetch::kEvery1) return pool_by_shuffling<Op, Source, Fetch::kEvery1>;
  if constexpr (kForward) {
    if constexpr (kVectorBytes < kWidestVectorBytes) {
      if (fetch == Fetch::kEvery2) return pool_by_shuffling<Op, Source, Fetch::kEvery2>;
      if (fetch == Fetch::kEvery4) return pool_by_shuffling<Op, Source, Fetch::kEvery4>;
    }
    if (fetch == Fetch::kWithin2) return pool_by_shuffling<Op, Source, Fetch::kWithin2>;
  }
  if constexpr (kBackward) {
    if (fetch == Fetch::kWithin1) return pool_by_shuffling<Op, Source, Fetch::kWithin1>;
  }
  no_such_kernel();
}

inline Kernel* find_shuffled(Reduction reduction, Input input, Fetch fetch) {
  if (input == Input::kOperand) no_such_kernel();
  switch (reduction) {
    case Reduction::kSum:
      return shuffled_for<FloatSum, true, true>(fetch);
    case Reduction::kIntegerSum:
      return shuffled_for<IntegerSum, true, false>(fetch);
    case Reduction::kMax:
      return shuffled_for<FloatMax, true, false>(fetch);
    case Reduction::kArgmax:
      if (input == Input::kStates) return shuffled_for<Argmax, true, false>(fetch);
      return shuffled_for<Argmax, true, false, Stored<Argmax, false>>(fetch);
    case Reduction::kRoute:
      return shuffled_for<Route<false>, false, true>(fetch);
    case Reduction::kByteMax:
      if (fetch == Fetch::kEvery2)
        return pool_by_shuffling<ByteMax, States<ByteMax>, Fetch::kEvery2>;
      return shuffled_for<ByteMax, false, false>(fetch);
    case Reduction::kRouteOnward:
      break;
  }
  no_such_kernel();
}

inline Kernel* find_scan(Reduction reduction, Input input) {
  if (input == Input::kOperand) no_such_kernel();
  switch (reduction) {
    case Reduction::kSum:
      return pool_by_scanning<FloatSum, States<FloatSum>>;
    case Reduction::kIntegerSum:
      return pool_by_scanning<IntegerSum, States<IntegerSum>>;
    case Reduction::kMax:
      return pool_by_scanning<FloatMax, States<FloatMax>>;
    case Reduction::kByteMax:
      return pool_by_scanning<ByteMax, States<ByteMax>>;
    case Reduction::kArgmax:
      if (input == Input::kStates) return pool_by_scanning<Argmax, States<Argmax>>;
      return pool_by_scanning<Argmax, Stored<Argmax, false>>;
    case Reduction::kRoute:
    case Reduction::kRouteOnward:
      break;
  }
  no_such_kernel();
}

template <class Op>
Kernel* rolled_for(Index side, Index stride) {
  if (stride == 2 && side == 2) return pool_by_rolling<Op, 2, 2>;
  if (stride == 2 && side == 3) return pool_by_rolling<Op, 3, 2>;
  if (stride == 1 && side == 3) return pool_by_rolling<Op, 3, 1>;
  if (stride == 1 && side == 5) return pool_by_rolling<Op, 5, 1>;
  if constexpr (Op::kSelects) {
    if (stride == 1 && side == 7) return pool_by_rolling<Op, 7, 1>;
    if (stride == 1 && side == 9) return pool_by_rolling<Op, 9, 1>;
  }
  no_such_kernel();
}

inline Kernel* find_rolled(Reduction reduction, Index side, Index stride) {
  if (reduction == Reduction::kSum) return rolled_for<FloatSum>(side, stride);
  if (reduction == Reduction::kMax) return rolled_for<FloatMax>(side, stride);
  no_such_kernel();
}

inline Kernel* find_stretches(Reduction reduction) {
  if (reduction == Reduction::kSum) return pool_stretches<FloatSum>;
  if (reduction == Reduction::kIntegerSum) return pool_stretches<IntegerSum>;
  if (reduction == Reduction::kMax) return pool_stretches<FloatMax>;
  no_such_kernel();
}

inline Kernel* find_convert(Reduction reduction, Type type) {
  if (reduction == Reduction::kIntegerSum) {
    if (type == Type::kUint8) return convert_runs<QuantizedMeans<std::uint8_t>>;
    if (type == Type::kInt8) return convert_runs<QuantizedMeans<std::int8_t>>;
  } else if (lane_type(reduction) == Type::kFloat32) {
    if (type == Type::kFloat32) return convert_runs<FloatResults<float>>;
    if (type == Type::kBfloat16) return convert_runs<FloatResults<Bfloat16>>;
    if (type == Type::kFloat16) return convert_runs<FloatResults<Float16>>;
    if (type == Type::kUint8) return convert_runs<FloatResults<std::uint8_t>>;
    if (type == Type::kInt8) return convert_runs<FloatResults<std::int8_t>>;
  }
  no_such_kernel();
}

const Kernels kKernels = {kVectorBytes, find_direct,      find_shuffled,
                          find_scan,    find_rolled,      find_stretches,
                          find_convert, transpose_states, repeat_elements};

}  // namespace jaxpool::windows::JAXPOOL_ISA
