// The kernels trust the shapes and types of their arrays, so those are checked here.
#include <limits>

#include "regions/call.h"

namespace jaxpool::regions {
namespace {

using Shape = std::vector<Index>;

bool is(const Array& array, Type type, const Shape& shape) {
  return array.type == type && array.shape == shape;
}

// Cells, boxes and segments are numbered in 32 bits.
void require_countable(const Shape& sizes) {
  const double count = std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies<>());
  require(count <= std::numeric_limits<std::int32_t>::max(), "too many cells, boxes or segments");
}

void check_segments(const Call& call) {
  const Shape &x = call.x().shape, &y = call.y().shape;
  require(x.size() == 3 && call.channels_last, "x must have 3 axes, with channels last");
  require_countable({x[1]});
  require_countable({y[1]});
  require(is(call.operands[1], Type::kInt32, {x[0], x[1]}), "the ids do not match x");
}

void check_boxes(const Call& call) {
  const Shape &x = call.x().shape, &y = call.y().shape;
  require(x.size() >= 4, "x must have at least 4 axes");
  Shape sizes = call.spatial(call.x());
  const Shape outs = call.spatial(call.y());
  for (const Shape& shape : {sizes, outs}) {
    require(!std::count(shape.begin(), shape.end(), 0), "a spatial axis is empty");
    require_countable(shape);
  }
  sizes.push_back(x[1]);
  require_countable(sizes);
  require_countable({y[1]});
  const Array& table = call.operands[1];
  if (call.operation == Operation::kPut) {
    return require(is(table, Type::kInt32, y), "the winners do not match the values");
  }
  require(is(call.operands[2], Type::kInt32, {y[0], y[1]}), "the images do not match the boxes");
  const Index rows = std::accumulate(outs.begin(), outs.end(), Index{0});
  if (call.operation == Operation::kBoxMax) {
    return require(is(table, Type::kInt32, {y[0], y[1], rows, 2}), "the ranges do not match");
  }
  require(is(table, Type::kFloat32, {y[0], y[1], rows, 5}), "the samples do not match the boxes");
  require(!call.continues() || call.operands[3].data == call.y().data,
          "the fourth operand must be the result");
  require(call.slopes.size() == outs.size(), "each axis needs a slope");
  for (Index slope : call.slopes) require(kNoSlope <= slope && slope <= kByLength, "unknown slope");
}

struct Signature {
  std::size_t operands;
  bool has_winners;  // As an optional second result.
};

Signature signature_of(Operation operation) {
  // There is no default, so the compiler points here when an operation is added.
  switch (operation) {
    case Operation::kBoxSum:
    case Operation::kBoxSpread:
      return {3, false};
    case Operation::kBoxMax:
      return {3, true};
    case Operation::kPut:
    case Operation::kSegmentSum:
    case Operation::kSegmentMoments:
      return {2, false};
    case Operation::kSegmentMax:
    case Operation::kSegmentMin:
      return {2, true};
  }
  refuse("unknown operation");
}

}  // namespace

void check(const Call& call) {
  const auto [operands, has_winners] = signature_of(call.operation);
  require(call.operands.size() == operands + call.continues(), "wrong number of operands");
  const bool moments = call.operation == Operation::kSegmentMoments;
  require(call.results.size() == (moments ? 3 : 1) || (has_winners && call.results.size() == 2),
          "wrong number of results");
  const Array &x = call.x(), &y = call.y();
  const bool half = x.type == Type::kBfloat16 || x.type == Type::kFloat16;
  require(x.type == Type::kFloat32 || (half && !call.backward() && !moments), "unsupported dtype");
  require(y.type == Type::kFloat32, "y must be float32");
  require(x.shape.size() >= 3 && y.shape.size() == x.shape.size(), "wrong number of axes");
  require(x.shape[0] == y.shape[0] && call.channels(x) == call.channels(y),
          "x and y differ in batch or channels");
  for (std::size_t i = 1; i < call.results.size(); ++i) {
    require(is(call.results[i], moments ? Type::kFloat32 : Type::kInt32, y.shape),
            "the winners or moments do not match the values");
  }
  call.on_segments() ? check_segments(call) : check_boxes(call);
}

}  // namespace jaxpool::regions
