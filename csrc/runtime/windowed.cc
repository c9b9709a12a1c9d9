#include "runtime/windowed.h"

namespace jaxpool {
namespace {

constexpr Index kInt32Max = INT32_MAX;

constexpr Named<Mode> kModes[] = {{"none", Mode::kNone},           {"zeros", Mode::kZeros},
                                  {"reflect", Mode::kReflect},     {"symmetric", Mode::kSymmetric},
                                  {"replicate", Mode::kReplicate}, {"circular", Mode::kCircular}};

// `names` is one mode for all axes, or one for each, separated by commas.
void decode_modes(std::string_view names, Axis (&axes)[kRank]) {
  const auto commas = std::count(names.begin(), names.end(), ',');
  require(commas == 0 || commas == kRank - 1, "there must be one padding mode, or three");
  for (Axis& axis : axes) {
    const std::size_t end = names.find(',');
    const Mode mode = named(kModes, names.substr(0, end), "unknown padding mode");
    if (axis.low != 0 || axis.high != 0) axis.mode = mode;
    if (end != names.npos) names.remove_prefix(end + 1);
  }
}

void check_axis(const Axis& axis) {
  for (Index value : {axis.size, axis.out, axis.kernel, axis.stride, axis.dilation}) {
    require(value >= 1 && value <= kInt32Max, "sizes and steps must be from 1 to 2**31 - 1");
  }
  for (Index value : {axis.low, axis.high}) {
    require(value >= 0 && value <= kInt32Max, "padding must be from 0 to 2**31 - 1");
  }
  if (axis.bins) {
    require(axis.stride == 1 && axis.dilation == 1 && axis.low == 0 && axis.high == 0,
            "bins have no stride, dilation or padding");
    const Index worst_offset = axis.out - std::gcd(axis.size, axis.out);
    require(axis.kernel == ceil_div(axis.size + worst_offset, axis.out),
            "the kernel of bins must be the length of the longest");
  } else {
    require(axis.extent(axis.out - 1).end <= 2 * kInt32Max, "the last window lies too far out");
  }
}

}  // namespace

Windowed decode_windowed(const Request& request, std::size_t operands) {
  const Attributes& attributes = request.attributes;
  Windowed call = {{}, request.operands, request.results, {}};

  // Each axis comes as the first fields of `Axis`, in order.
  constexpr std::size_t kFields = 8;
  const std::vector<Index> fields = attributes.integers("axes");
  require(fields.size() == kRank * kFields, "axes must have 24 entries");
  for (int a = 0; a < kRank; ++a) {
    const Index* f = &fields[a * kFields];
    call.axes[a] = {f[0] != 0, f[1], f[2], f[3], f[4], f[5], f[6], f[7]};
  }
  if (attributes.has("padding_mode")) decode_modes(attributes.text("padding_mode"), call.axes);

  // The oldest programs do not say whether they are masked, and only add the operand.
  if (attributes.has("masked") ? attributes.flag("masked") : call.operands.size() > operands) {
    require(call.operands.size() == operands + 1, "wrong number of operands");
    call.mask = std::move(call.operands.back());
    call.operands.pop_back();
  }
  return call;
}

void check_axes(const Axis (&axes)[kRank]) {
  Index cells = 1;
  for (const Axis& axis : axes) {
    check_axis(axis);
    cells *= axis.kernel;
    require(cells <= kInt32Max, "a window must have fewer than 2**31 cells");
  }
}

void check_mask(const Array& mask, const Array& cells) {
  const std::vector<Index>& shape = mask.shape;
  require(mask.type == Type::kUint8, "a mask must be boolean");
  require(shape.size() == kRank + 2 && std::equal(&shape[1], &shape[kRank + 1], &cells.shape[1]),
          "a mask must have the full size along each spatial axis");
  const Index batch = cells.shape.front();
  require(batch == 0 || (shape.front() > 0 && batch % shape.front() == 0),
          "the items of a mask must divide the batch");
  require(shape.back() == 1 || shape.back() == cells.shape.back(),
          "a mask must have one channel, or all");
}

}  // namespace jaxpool
