// The kernels trust their arguments, so everything that they rely on is checked here.
#include "windows/call.h"

namespace jaxpool::windows {
namespace {

constexpr Index kInt32Max = INT32_MAX;

void check_winners(const Call& call, const Array& winners, const Array& pooled) {
  require(winners.shape == pooled.shape, "winners must have the shape of the pooled array");
  const Index no_winner = winners.type == Type::kUint8    ? UINT8_MAX
                          : winners.type == Type::kUint16 ? UINT16_MAX
                          : winners.type == Type::kInt32  ? kInt32Max
                                                          : 0;
  require(call.cells() <= no_winner, "winners must be uint8, uint16 or int32, and hold every tap");
}

void check_zero_points(const Array& zero_points, const Array& data) {
  const std::vector<Index>& shape = zero_points.shape;
  require(zero_points.type == Type::kInt32, "zero points must be int32");
  require(shape.size() == 2 && (shape[0] == 1 || shape[0] == data.shape.front()) &&
              (shape[1] == 1 || shape[1] == data.shape.back()),
          "zero points must have the shape (batch or 1, channels or 1)");
}

bool is_extreme_type(Type type) { return is_float(type) || is_byte(type); }
bool is_known_type(Type type) { return type != Type::kOther; }
bool is_summed_type(Type type) { return is_known_type(type) && type != Type::kInt32; }

}  // namespace

Signature signature_of(Operation operation) {
  // There is no default, so the compiler points here when an operation is added.
  switch (operation) {
    case Operation::kWindowSum:
      return {1, 1, true, is_summed_type};
    case Operation::kWindowSpread:
      return {1, 1, true, is_float};
    case Operation::kWindowMax:
      return {1, 1, true, is_extreme_type};
    case Operation::kWindowArgmax:
      return {1, 2, true, is_extreme_type};
    case Operation::kPut:
      return {2, 1, false, is_float};
    case Operation::kQuantizedMean:
      return {2, 1, false, is_byte};
    case Operation::kPlace:
    case Operation::kPlaceTranspose:
      return {2, 1, false, is_known_type};
  }
  refuse("unknown operation");
}

void check(const Call& call) {
  const auto is = [&](Operation operation) { return call.operation == operation; };
  const Signature expected = signature_of(call.operation);
  const bool is_sum = is(Operation::kWindowSum) || is(Operation::kWindowSpread);
  require(!call.divisor.follows_mask() || (is_sum && call.mask),
          "only a masked sum or its transpose can count unmasked cells");
  require(call.operands.size() == expected.operands, "wrong number of operands");
  require(call.results.size() == expected.results, "wrong number of results");
  require(expected.takes_mask || !call.mask, "the operation takes no mask");
  const Type type = call.operands[0].type;
  require(expected.serves(type), "the operation does not serve this dtype");
  if (is(Operation::kWindowSum) && !is_float(type)) {
    require(call.results[0].type == Type::kInt32, "a sum of integers must be int32");
    require(call.divisor.kind == Divisor::kFixed && call.divisor.value == 1,
            "a sum of integers has no divisor");
  } else {
    require(call.results[0].type == type, "the result must have the dtype of the operand");
  }

  const Array& plain = call.backward() ? call.results[0] : call.operands[0];
  const Array& pooled = call.backward() ? call.operands[0] : call.results[0];
  require(plain.shape.size() == kRank + 2 && pooled.shape.size() == kRank + 2,
          "arrays must have the axes (batch, depth, height, width, channels)");
  require(plain.shape.front() == pooled.shape.front() && plain.shape.back() == pooled.shape.back(),
          "the result must have the batch and channels of the operand");

  check_axes(call.axes);
  for (int a = 0; a < kRank; ++a) {
    const Axis& axis = call.axes[a];
    require(plain.shape[a + 1] == axis.size && pooled.shape[a + 1] == axis.out,
            "the arrays do not have the sizes that the windows describe");
    if (!call.has_modes()) continue;
    require(expected.takes_mask || is(Operation::kPut), "the operation takes no padding mode");
    require(axis.mode != Mode::kNone || axis.low + axis.high == 0,
            "all padding must have a mode, or none");
    require(!axis.bins && axis.extent(axis.out - 1).begin < axis.size + axis.high,
            "with a padding mode, windows must slide within the padding");
  }

  require(call.divisor.kind != Divisor::kFixed || call.divisor.value != 0, "the divisor is 0");

  if (call.mask) check_mask(*call.mask, plain);
  if (is(Operation::kWindowArgmax)) check_winners(call, call.results[1], pooled);
  if (is(Operation::kPut)) check_winners(call, call.operands[1], pooled);
  if (is(Operation::kPlace) || is(Operation::kPlaceTranspose)) {
    require(call.operands[1].type == Type::kInt32 && call.operands[1].shape == pooled.shape,
            "indices must be int32, and have the shape of the values");
    require(call.axes[kDepth].is_identity() && call.axes[kHeight].is_identity() &&
                call.axes[kDepth].size == 1 && call.axes[kHeight].size == 1,
            "planes that are indexed must be flattened to one axis");
  }
  if (is(Operation::kQuantizedMean)) {
    require(call.cells() < (1 << 23), "a quantized window must have fewer than 2**23 cells");
    check_zero_points(call.operands[1], plain);
  }
}

}  // namespace jaxpool::windows
