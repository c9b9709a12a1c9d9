// The kernels trust their arguments, so everything that they rely on is checked here.
#include "filters/call.h"

namespace jaxpool::filters {
namespace {

enum Side { kCells, kWindows };

// Requires an array of this type, with an element for each cell or for each window.
void check_array(const Call& call, const Array& array, Type type, Side side) {
  std::vector<Index> shape = call.operands[0].shape;
  require(shape.size() == kRank + 2, "arrays must have five axes");
  for (int a = 0; a < kRank; ++a)
    shape[a + 1] = side == kWindows ? call.axes[a].out : call.axes[a].size;
  require(array.shape == shape, "an array's shape does not match the windows");
  require(array.type == type && type != Type::kOther, "an array has the wrong type");
}

void check_median(const Call& call) {
  require(call.results.size() == 1 || call.results.size() == 2, "wrong number of results");
  require(call.cells() <= kMostMedianCells, "a median's window is too large");
  const Type type = call.operands[0].type;
  check_array(call, call.operands[0], type, kCells);
  check_array(call, call.results[0], type, kWindows);
  if (call.results.size() == 1) return;
  check_array(call, call.results[1], call.cells() <= UINT8_MAX ? Type::kUint8 : Type::kUint16,
              kWindows);
}

void check_blur(const Call& call, Side from, Side to) {
  require(call.results.size() == 1, "wrong number of results");
  require(!call.mask, "the operation takes no mask");
  const Array &x = call.operands[0], &table = call.operands[1];
  check_array(call, x, Type::kFloat32, from);
  check_array(call, call.results[0], Type::kFloat32, to);
  require(table.type == Type::kFloat32 && table.shape.size() == 2, "coefficients are a matrix");
  require(x.shape[0] == 0 || (table.shape[0] > 0 && x.shape[0] % table.shape[0] == 0),
          "the rows of the coefficients must divide the batch");
  require(table.shape[1] == call.axes[0].kernel + call.axes[1].kernel + call.axes[2].kernel,
          "there is one coefficient for each tap of each axis");
}

void check_moments(const Call& call) {
  require(call.results.size() == 2, "wrong number of results");
  check_array(call, call.operands[0], Type::kFloat32, kCells);
  for (const Array& result : call.results) check_array(call, result, Type::kFloat32, kWindows);
}

void check_moment_gradient(const Call& call) {
  require(call.results.size() == 1, "wrong number of results");
  for (int i : {0, 1}) check_array(call, call.operands[i], Type::kFloat32, kWindows);
  check_array(call, call.operands[2], Type::kFloat32, kCells);
  check_array(call, call.results[0], Type::kFloat32, kCells);
}

}  // namespace

// No switch over the operations has a default, so the compiler points to each when one is added.
std::size_t operand_count(Operation operation) {
  switch (operation) {
    case Operation::kWindowMedian:
    case Operation::kWindowMoments:
      return 1;
    case Operation::kBlur:
    case Operation::kBlurTranspose:
      return 2;
    case Operation::kMomentGradient:
      return 3;
  }
  refuse("unknown operation");
}

void check(const Call& call) {
  require(call.operands.size() == operand_count(call.operation), "wrong number of operands");
  check_axes(call.axes);
  for (const Axis& axis : call.axes) require(!axis.bins, "the windows must slide");
  if (call.mask) {
    check_array(call, call.operands.back(), call.operands.back().type, kCells);
    check_mask(*call.mask, call.operands.back());
  }
  switch (call.operation) {
    case Operation::kWindowMedian:
      return check_median(call);
    case Operation::kBlur:
      return check_blur(call, kCells, kWindows);
    case Operation::kBlurTranspose:
      return check_blur(call, kWindows, kCells);
    case Operation::kWindowMoments:
      return check_moments(call);
    case Operation::kMomentGradient:
      return check_moment_gradient(call);
  }
}

}  // namespace jaxpool::filters
