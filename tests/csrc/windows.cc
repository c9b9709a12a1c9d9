// Runs the kernels on seeded random calls, and compares them with plain loops. check.sh builds this
// with sanitizers. Every array is allocated at its exact size, so that any stray access is caught.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "runtime/instruction_set.h"
#include "windows/call.h"
#include "windows/methods.h"
#include "windows/stage.h"

using namespace jaxpool;
using namespace jaxpool::windows;

namespace {

std::mt19937_64 generator;

Index between(Index low, Index high) { return low + Index(generator() % (high - low + 1)); }
bool one_in(Index n) { return between(1, n) == 1; }

template <class T>
T any_of(std::initializer_list<T> options) {
  return options.begin()[between(0, options.size() - 1)];
}

double lowest(Type type) {
  if (is_float(type)) return -INFINITY;
  return type == Type::kUint8 || type == Type::kUint16 ? 0 : -std::ldexp(1, 8 * bytes_of(type) - 1);
}

double highest(Type type) {
  return is_float(type) ? INFINITY : lowest(type) + std::ldexp(1, 8 * bytes_of(type)) - 1;
}

// An array whose elements are read and written as doubles.
struct Numbers {
  Numbers(Type type = Type::kUint8, std::vector<Index> shape = {}) : type(type), shape(shape) {
    for (Index extent : shape) size *= extent;
    bytes.assign(size * bytes_of(type), 0x55);
  }

  Array array() { return {type, bytes.data(), shape}; }

  template <class T>
  T& at(Index i) {
    return reinterpret_cast<T*>(bytes.data())[i];
  }

  // The two 16-bit floats differ in how many bits the fraction has.
  int fraction_bits() const { return type == Type::kFloat16 ? 10 : 7; }
  int top_exponent() const { return (1 << (15 - fraction_bits())) - 1; }

  double get(Index i) {
    if (type == Type::kFloat32) return at<float>(i);
    if (type == Type::kUint8) return at<uint8_t>(i);
    if (type == Type::kInt8) return at<int8_t>(i);
    if (type == Type::kUint16) return at<uint16_t>(i);
    if (type == Type::kInt16) return at<int16_t>(i);
    if (type == Type::kInt32) return at<int32_t>(i);
    const int bits = at<uint16_t>(i), one = 1 << fraction_bits();
    const int exponent = (bits & 0x7fff) / one, fraction = bits % one;
    double size = std::ldexp(double(exponent ? one + fraction : fraction) / one,
                             std::max(exponent, 1) - top_exponent() / 2);
    if (exponent == top_exponent()) size = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
  }

  // The type must hold `value` exactly.
  void set(Index i, double value) {
    if (type == Type::kFloat32) {
      at<float>(i) = float(value);
    } else if (is_byte(type)) {
      at<uint8_t>(i) = uint8_t(int(value));
    } else if (type == Type::kUint16 || type == Type::kInt16) {
      at<uint16_t>(i) = uint16_t(Index(value));
    } else if (type == Type::kInt32) {
      at<int32_t>(i) = int32_t(value);
    } else {
      const int one = 1 << fraction_bits();
      int bits = 0;
      if (!std::isfinite(value)) {
        bits = top_exponent() * one + std::isnan(value);
      } else if (value != 0) {
        const int exponent = std::ilogb(value);
        bits = (exponent + top_exponent() / 2 - 1) * one +
               int(std::ldexp(std::abs(value), -exponent) * one);
      }
      at<uint16_t>(i) = uint16_t(bits | (value < 0) << 15);
    }
  }

  Type type;
  std::vector<Index> shape;
  Index size = 1;
  std::vector<unsigned char> bytes;
};

Axis random_axis(Index longest) {
  Axis axis;
  axis.size = one_in(2) ? between(longest / 2 + 1, longest) : between(1, longest);
  if (one_in(10)) {
    axis.kernel = axis.size;
  } else if (one_in(6)) {
    axis.bins = true;
    axis.out = one_in(4) ? between(1, 2 * axis.size) : between(1, std::min<Index>(axis.size, 9));
    for (Index i = 0; i < axis.out; ++i) {
      const Index end = ((i + 1) * axis.size + axis.out - 1) / axis.out;
      axis.kernel = std::max(axis.kernel, end - i * axis.size / axis.out);
    }
  } else {
    axis.kernel = one_in(3) ? between(1, std::min<Index>(axis.size + 5, 30)) : between(1, 4);
    axis.stride = one_in(2) ? 1 : between(1, 5);
    axis.dilation = one_in(4) ? between(1, 4) : 1;
    const Index span = axis.dilation * (axis.kernel - 1) + 1;
    axis.low = one_in(3) ? 0 : between(0, one_in(4) ? span + 3 : span / 2);
    axis.high = std::max(between(0, one_in(4) ? span + 3 : span / 2), span - axis.size - axis.low);
    axis.out = (axis.size + axis.low + axis.high - span) / axis.stride + 1 + one_in(4);
  }
  return axis;
}

// The real taps of one window, in row-major order.
struct Window {
  struct Tap {
    Index number;
    Index cell;  // Or kZero.
  };
  std::vector<Tap> taps = {{0, 0}};
  Index padded = 1;

  Window(const Call& call, Index index) {
    Index later_windows = call.axes[0].out * call.axes[1].out * call.axes[2].out;
    for (const Axis& axis : call.axes) {
      later_windows /= axis.out;
      const Index i = index / later_windows % axis.out;
      const Index start = axis.bins ? i * axis.size / axis.out : i * axis.stride - axis.low;
      std::vector<Tap> longer;
      Index not_overhanging = 0;
      const auto exists = [&](Index j) {
        return axis.bins ? (start + j) * axis.out < (i + 1) * axis.size : j < axis.kernel;
      };
      for (Index j = 0; exists(j); ++j) {
        not_overhanging += start + j * axis.dilation < axis.size + axis.high;
      }
      for (Tap tap : taps) {
        for (Index j = 0; exists(j); ++j) {
          // The filters' harness compares `Axis::cell` with plain loops.
          const Index at = axis.cell(start + j * axis.dilation);
          if (at == kAbsent) continue;
          const bool is_zero = at == kZero || tap.cell == kZero;
          longer.push_back(
              {tap.number * axis.kernel + j, is_zero ? kZero : tap.cell * axis.size + at});
        }
      }
      taps = longer;
      padded *= not_overhanging;
    }
  }

  double divisor(Divisor divisor) const {
    if (divisor.kind == Divisor::kFixed) return double(divisor.value);
    return double(std::max<Index>(divisor.kind == Divisor::kReal ? taps.size() : padded, 1));
  }
};

template <class Error>
bool throws(const std::function<void()>& function) {
  try {
    function();
  } catch (const Error&) {
    return true;
  }
  return false;
}

// Fresh threads have fresh scratch, no larger than this call needs.
void run_on_threads(const Call& call, Index count) {
  std::vector<std::thread> helpers;
  const auto schedule = [&](std::function<void()> task) { helpers.emplace_back(task); };
  std::thread([&] { run(call, {count, schedule}); }).join();
  for (std::thread& helper : helpers) helper.join();
}

// One random call, and what it should give.
class Trial {
 public:
  Trial() {
    call.operation = any_of({Operation::kWindowSum, Operation::kWindowSum, Operation::kWindowSpread,
                             Operation::kWindowMax, Operation::kWindowMax, Operation::kWindowArgmax,
                             Operation::kWindowArgmax, Operation::kPut, Operation::kPut,
                             Operation::kQuantizedMean});
    if (one_in(12)) call.operation = any_of({Operation::kPlace, Operation::kPlaceTranspose});
    if (should_roll)
      call.operation =
          any_of({Operation::kWindowSum, Operation::kWindowSpread, Operation::kWindowMax});
    const Index most_work = one_in(is_usual ? 2 : 8) ? 2'000'000 : 200'000;
    do draw_geometry();
    while (batch * channels * (windows * call.cells() + 4 * cells) > most_work ||
           (should_roll && !may_roll()));
    draw_options();
    draw_operands();
  }

  bool passes() {
    expect();
    std::vector<unsigned char> first;
    for (const char* instruction_set : instruction_sets()) {
      use_instruction_set(instruction_set);
      Numbers result = empty_result(), found(winner_type, pooled);
      compute(result, found, 1);
      if (!matches(result, found)) return false;
      if (instruction_set == instruction_sets()[0]) first = without_nans(result);
      if (without_nans(result) != first) return fails("the instruction sets round differently");

      Numbers again = empty_result();
      std::fill(again.bytes.begin(), again.bytes.end(), 0xaa);
      compute(again, found, between(2, 5));
      if (again.bytes != result.bytes) return fails("the threads change the result");
      if (!rejects_wrong_shapes()) return fails("a wrong shape was accepted");
    }
    return true;
  }

  void describe() const {
    std::printf(
        "%s (%s): operation %d, type %d, masked %d, divisor kind %d, batch %d, channels %d\n",
        instruction_set(), jaxpool_last_methods(), int(call.operation), int(type), is_masked,
        int(call.divisor.kind), int(batch), int(channels));
    for (const Axis& a : call.axes) {
      std::printf(
          "  bins %d, size %d, out %d, kernel %d, stride %d, dilation %d, padding %d %d, mode %d\n",
          a.bins, int(a.size), int(a.out), int(a.kernel), int(a.stride), int(a.dilation),
          int(a.low), int(a.high), int(a.mode));
    }
  }

 private:
  bool is(Operation operation) const { return call.operation == operation; }
  bool selects() const { return is(Operation::kWindowMax) || is(Operation::kWindowArgmax); }
  bool is_indexed() const { return is(Operation::kPlace) || is(Operation::kPlaceTranspose); }
  static bool fails(const char* why) { return std::puts(why), false; }

  // Few random windows suit Method::kRolled, so some trials wait for ones that may.
  bool may_roll() const {
    const Axis &height = call.axes[kHeight], &width = call.axes[kWidth];
    const bool has_kernel = width.stride == 1
                                ? width.kernel % 2 == 1
                                : width.stride == 2 && width.kernel <= 3 && channels == 1;
    return has_kernel && height.kernel == width.kernel && width.kernel > 1 &&
           width.out >= (channels < 12 ? 8 : 16);
  }

  void draw_geometry() {
    const Index rank = is_indexed() ? 1 : is_usual && !one_in(4) ? 2 : between(1, 3);
    const Index longest = !is_usual && one_in(3) ? 9
                          : rank == 1            ? 6000
                          : rank == 2            ? any_of({30, 150})
                                                 : 24;
    // Networks mostly use the same small window along every axis, or a global one.
    const Index kernel = any_of({2, 3, 3, 3, 4, 5, 5, 7, 9}),
                stride = any_of<Index>({1, 1, 1, 2, 2, kernel}),
                low = one_in(2) ? (kernel - 1) / 2 : between(0, kernel / 2);
    const bool has_modes = !is_indexed() && !is(Operation::kQuantizedMean) && one_in(2);
    const Mode mode = Mode(between(1, 5));
    const bool is_global = one_in(15);
    bool can_pad = true;
    cells = windows = 1;
    for (int a = 0; a < kRank; ++a) {
      Axis& axis = call.axes[a] = a < kRank - rank ? Axis{} : random_axis(longest);
      const Index size = axis.size;
      if (a >= kRank - rank && is_indexed()) {
        axis = {false, size, between(1, one_in(4) ? 2 * size : size / 3 + 1)};
      } else if (is_global) {
        axis = {false, size, 1, size};
      } else if (is_usual && size >= kernel) {
        axis = {false, size, (size + 2 * low - kernel) / stride + 1, kernel, stride, 1, low, low};
        if (one_in(3) && axis.out * stride < size + low && stride > 1) ++axis.out;
      }
      // With a padding mode, windows slide, and none starts past the padding.
      can_pad &= !axis.bins && (axis.out - 1) * axis.stride < axis.low + axis.size + axis.high;
      if (has_modes) axis.mode = one_in(4) ? Mode(between(1, 5)) : mode;
      cells *= axis.size;
      windows *= axis.out;
    }
    for (Axis& axis : call.axes) {
      if (!can_pad || axis.low + axis.high == 0) axis.mode = Mode::kNone;
    }
    batch = one_in(200) ? 0 : one_in(3) ? between(1, 150) : between(1, 4);
    channels = one_in(200) ? 0 : one_in(3) ? 1 : between(1, any_of({7, 40, 300}));
    if (one_in(50)) channels = 256;
    const Axis* a = call.axes;
    plain = {batch, a[0].size, a[1].size, a[2].size, channels};
    pooled = {batch, a[0].out, a[1].out, a[2].out, channels};
  }

  void draw_options() {
    type = any_of({Type::kFloat32, Type::kFloat32, Type::kBfloat16, Type::kFloat16});
    if (is(Operation::kQuantizedMean) || (selects() && one_in(3)))
      type = any_of({Type::kUint8, Type::kInt8});
    call.divisor = {any_of({Divisor::kFixed, Divisor::kReal, Divisor::kPadded}),
                    any_of<Index>({1, 2, 6, 9, -3, 40'000})};
    if ((is(Operation::kWindowSum) || is_indexed()) && one_in(3) && call.cells() < 1 << 15) {
      type = any_of({Type::kUint8, Type::kInt8, Type::kUint16, Type::kInt16});
      call.divisor = {};
    }
    if (selects() && one_in(3)) call.order = Order::kMin;
    call.of_extremes = is(Operation::kPut) && !one_in(3);
    is_masked = (selects() || is(Operation::kWindowSum) || is(Operation::kWindowSpread)) &&
                !should_roll && one_in(3);
    if (is_masked && !selects() && is_float(type) && one_in(2))
      call.divisor = {any_of({Divisor::kUnmasked, Divisor::kUnmaskedOrPadded})};
    winner_type =
        call.cells() < 256 && !one_in(6) ? Type::kUint8 : any_of({Type::kUint16, Type::kInt32});
    if (call.cells() > UINT16_MAX || is_indexed()) winner_type = Type::kInt32;
  }

  // Small integers make ties common. Other floats show a change in the order of additions.
  Numbers random_numbers(const std::vector<Index>& shape) const {
    Numbers numbers(type, shape);
    const bool special = is_float(type) && one_in(3), rounds = type == Type::kFloat32 && !selects();
    const Index low = is_float(type) ? -9 : Index(lowest(type)),
                high = is_float(type) ? 9 : Index(highest(type));
    const bool near_ends = !is_float(type) && one_in(3);
    for (Index i = 0; i < numbers.size; ++i) {
      double value = near_ends ? any_of({low, low, high}) : between(low, high) * (rounds ? 0.1 : 1);
      if (special && one_in(30)) value = any_of<double>({NAN, INFINITY, -INFINITY, -INFINITY});
      numbers.set(i, value);
    }
    return numbers;
  }

  void draw_operands() {
    operand = random_numbers(call.backward() ? pooled : plain);

    std::vector<Index> shape = plain;
    shape.front() = between(1, std::max<Index>(batch, 1));
    while (batch % shape.front() != 0) --shape.front();
    if (one_in(3)) shape.front() = std::max<Index>(batch, 1);
    if (one_in(2)) shape.back() = 1;
    mask = Numbers(Type::kUint8, shape);
    const Index rarity = any_of({2, 20});
    for (Index i = 0; i < mask.size; ++i) mask.set(i, one_in(rarity) || !is_masked);

    zero_points = Numbers(Type::kInt32, {one_in(2) ? 1 : batch, one_in(2) ? 1 : channels});
    for (Index i = 0; i < zero_points.size; ++i)
      zero_points.set(i, between(0, 255) - (type == Type::kInt8 ? 128 : 0));

    winners = Numbers(winner_type, pooled);
    const Index choices = is_indexed() ? cells : call.cells();
    for (Index i = 0; i < winners.size; ++i) {
      const Index wild = any_of({no_winner(), choices, between(-no_winner(), no_winner())});
      winners.set(i, one_in(8) ? wild : between(0, choices - 1));
    }

    call.operands = {operand.array()};
    if (is(Operation::kPut) || is_indexed()) call.operands.push_back(winners.array());
    if (is(Operation::kQuantizedMean)) call.operands.push_back(zero_points.array());
    if (is_masked) call.mask = mask.array();
  }

  Index no_winner() const { return Index(highest(winner_type)); }

  bool is_left_out(Index b, Index cell, Index c) const {
    if (!is_masked || cell == kZero) return false;
    const Index item = b / (batch / mask.shape.front());
    return !mask.bytes[(item * cells + cell) * mask.shape.back() + c % mask.shape.back()];
  }

  double divisor_of(const Window& window, Index b, Index c) const {
    if (!call.divisor.follows_mask()) return window.divisor(call.divisor);
    Index count =
        call.divisor.kind == Divisor::kUnmasked ? Index(window.taps.size()) : window.padded;
    for (const Window::Tap& tap : window.taps) count -= is_left_out(b, tap.cell, c);
    return double(std::max<Index>(count, 1));
  }

  Numbers empty_result() const {
    const bool widens = is(Operation::kWindowSum) && !is_float(type);
    return Numbers(widens ? Type::kInt32 : type, call.backward() ? plain : pooled);
  }

  void compute(Numbers& result, Numbers& found, Index threads) {
    call.results = {result.array()};
    if (is(Operation::kWindowArgmax)) call.results.push_back(found.array());
    run_on_threads(call, threads);
  }

  void expect() {
    expected.assign(batch * channels * (call.backward() ? cells : windows), 0);
    slack.assign(expected.size(), 0);
    expected_winners.assign(winners.size, no_winner());
    values.resize(operand.size);
    for (Index i = 0; i < operand.size; ++i) values[i] = operand.get(i);
    if (is_indexed()) return expect_indexed();
    // Winners of extremes are those of some other array.
    ranks.resize(call.of_extremes ? batch * cells * channels : 0);
    for (int& rank : ranks) rank = int(between(0, 9));

    for (Index w = 0; w < windows; ++w) {
      const Window window(call, w);
      for (Index b = 0; b < batch; ++b) {
        for (Index c = 0; c < channels; ++c) {
          call.backward() ? expect_spread(window, b, w, c) : expect_pooled(window, b, w, c);
        }
      }
    }
  }

  void expect_pooled(const Window& window, Index b, Index w, Index c) {
    const Index out = (b * windows + w) * channels + c;
    const double sign = call.order == Order::kMin ? -1 : 1, divisor = divisor_of(window, b, c);
    double sum = 0, size = 0, best = is_masked ? 0 : sign > 0 ? lowest(type) : highest(type);
    Index& winner = expected_winners[out];
    for (const Window::Tap& tap : window.taps) {
      if (is_left_out(b, tap.cell, c)) continue;
      const double value = tap.cell == kZero ? 0 : values[(b * cells + tap.cell) * channels + c];
      sum += value;
      size += std::abs(value);
      if (winner == no_winner() || sign * value > sign * best || std::isnan(value)) {
        best = value;
        winner = tap.number;
      }
    }

    if (is(Operation::kQuantizedMean)) {
      const std::vector<Index>& shape = zero_points.shape;
      const double zero = zero_points.get(b % shape[0] * shape[1] + c % shape[1]);
      const double mean = std::nearbyint((sum - zero * window.taps.size()) / divisor) + zero;
      expected[out] = std::clamp(mean, lowest(type), highest(type));
    } else {
      expected[out] = selects() ? best : sum / divisor;
      if (type == Type::kFloat32) slack[out] = std::abs(size / divisor) * 1e-6;
    }
  }

  void expect_spread(const Window& window, Index b, Index w, Index c) {
    const Index out = (b * windows + w) * channels + c;
    if (call.of_extremes) {
      int best = -1;
      winners.set(out, no_winner());
      for (const Window::Tap& tap : window.taps) {
        const int rank = tap.cell == kZero ? 5 : ranks[(b * cells + tap.cell) * channels + c];
        if (rank > best) winners.set(out, tap.number);
        best = std::max(best, rank);
      }
    }
    const double winner = winners.get(out);
    const double share = is(Operation::kPut) ? values[out] : values[out] / divisor_of(window, b, c);
    for (const Window::Tap& tap : window.taps) {
      if (is(Operation::kPut) && winner != tap.number) continue;
      if (tap.cell == kZero || is_left_out(b, tap.cell, c)) continue;
      const Index in = (b * cells + tap.cell) * channels + c;
      expected[in] += share;
      if (type == Type::kFloat32 || !is(Operation::kPut)) slack[in] += std::abs(share) * 1e-5;
    }
  }

  void expect_indexed() {
    std::vector<Index> last_writer(batch * cells * channels, -1);
    for (Index out = 0; out < winners.size; ++out) {
      const Index b = out / channels / windows, index = Index(winners.get(out));
      if (index >= 0 && index < cells)
        last_writer[(b * cells + index) * channels + out % channels] = out;
    }
    for (std::size_t in = 0; in < last_writer.size(); ++in) {
      if (last_writer[in] < 0) continue;
      if (is(Operation::kPlace)) {
        expected[in] = values[last_writer[in]];
      } else {
        expected[last_writer[in]] = values[in];
      }
    }
  }

  bool matches(Numbers& result, Numbers& found) const {
    const bool rounds = is_float(type) && !selects() && !is_indexed();
    const double half_ulp =
        std::ldexp(1, type == Type::kFloat32 ? -24 : -1 - result.fraction_bits());
    const double half_subnormal = type == Type::kFloat16 ? 0x1p-25 : 0;
    for (Index i = 0; i < result.size; ++i) {
      const double got = result.get(i), want = expected[i];
      const double allowed = 1.001 * half_ulp * std::abs(want) + half_subnormal + slack[i];
      const bool close = rounds && std::isfinite(want) && std::abs(got - want) <= allowed;
      if (got != want && !(std::isnan(got) && std::isnan(want)) && !close) {
        std::printf("element %lld is %g, and should be %g\n", (long long)i, got, want);
        return false;
      }
      if (is(Operation::kWindowArgmax) && found.get(i) != expected_winners[i]) {
        std::printf("winner %lld is %g, and should be %g\n", (long long)i, found.get(i),
                    double(expected_winners[i]));
        return false;
      }
    }
    return true;
  }

  // The bytes of a result. A NaN's other bits depend on the order of a processor's operands.
  static std::vector<unsigned char> without_nans(Numbers numbers) {
    for (Index i = 0; i < numbers.size && is_float(numbers.type); ++i) {
      if (std::isnan(numbers.get(i))) numbers.set(i, INFINITY);
    }
    return numbers.bytes;
  }

  bool rejects_wrong_shapes() const {
    Call wrong = call;
    Array& array = one_in(2) ? wrong.operands[0] : wrong.results.back();
    ++array.shape[between(0, 4)];
    if (is_masked && one_in(2)) {
      wrong = call;
      ++wrong.mask->shape[between(1, 3)];
    }
    return throws<std::invalid_argument>([&] { run(wrong, {}); });
  }

  const bool should_roll = one_in(6), is_usual = should_roll || one_in(4);
  Call call;
  Type type, winner_type;
  bool is_masked;
  Index batch, channels, cells, windows;
  std::vector<Index> plain, pooled;
  Numbers operand, mask, zero_points, winners;
  std::vector<double> values, expected, slack;
  std::vector<int> ranks;
  std::vector<Index> expected_winners;
};

// An operation that nobody has written a kernel for must not run another's, such as the sum's.
bool unknown_work_is_refused() {
  float x = 1, y = 0;
  Call call;
  call.operands = {{Type::kFloat32, &x, {1, 1, 1, 1, 1}}};
  call.results = {{Type::kFloat32, &y, {1, 1, 1, 1, 1}}};
  call.operation = Operation(99);
  const Kernels& kernels = windows::baseline::kKernels;
  const auto missing = throws<std::logic_error>;
  return throws<std::invalid_argument>([&] { run(call, {}); }) && y == 0 &&
         missing([&] { kernels.direct(Reduction(99), Input::kStates, Type::kFloat32); }) &&
         missing([&] { kernels.direct(Reduction::kSum, Input::kOperand, Type::kInt8); }) &&
         // These have two parts in their state, as kArgmax has, and must not be taken for it.
         missing([&] { kernels.scan(Reduction::kRoute, Input::kStates); }) && missing([&] {
           kernels.shuffled(Reduction::kRouteOnward, Input::kStates, Fetch::kEvery1);
         });
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return std::puts("usage: harness FIRST_SEED TRIALS"), 2;
  if (!unknown_work_is_refused()) return std::puts("unknown work was not refused"), 1;
  const long first = std::atol(arguments[1]), trials = std::atol(arguments[2]);
  std::map<std::string, long> uses;
  for (long seed = first; seed < first + trials; ++seed) {
    generator.seed(seed);
    Trial trial;
    if (!trial.passes()) {
      std::printf("seed %ld failed on ", seed);
      trial.describe();
      return 1;
    }
    std::istringstream methods(jaxpool_last_methods());
    for (std::string method; std::getline(methods >> std::ws, method, ',');) ++uses[method];
  }
  std::printf("%ld trials from seed %ld passed on", trials, first);
  for (const char* name : instruction_sets()) std::printf(" %s", name);
  for (const auto& [method, times] : uses) std::printf(", %ld %s", times, method.c_str());
  std::puts("");

  // A long run must meet every method, and the direct and the scanning one also transposed.
  constexpr std::size_t kMethods = 8;
  if (trials >= 300 && uses.size() != kMethods) return std::puts("a method was never used"), 1;
}
