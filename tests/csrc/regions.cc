// Runs the kernels for boxes and segments on random calls, for the sanitizers to watch.
// Usage: harness FIRST_SEED TRIALS
//
// Tables, images, ids and winners hold any values, and each array has an allocation of its exact
// size. A result must not depend on the instruction set, on the number of threads, or on what its
// memory held before. Nor may the result of a box depend on the other boxes.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>
#include <random>
#include <stdexcept>
#include <thread>

#include "regions/call.h"
#include "runtime/instruction_set.h"

namespace jaxpool::regions {
namespace {

using Shape = std::vector<Index>;

Index count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies<>());
}

class Trial {
 public:
  explicit Trial(unsigned seed) : random_(seed) {
    call_.operation = Operation(seed % 8);
    const bool moments = call_.operation == Operation::kSegmentMoments;
    const Type half = between(0, 1) ? Type::kBfloat16 : Type::kFloat16;
    const Type type = call_.backward() || moments || between(0, 1) ? Type::kFloat32 : half;
    const Index examples = between(0, 9) ? between(1, 2) : 0;
    const Index channels = between(0, 2) ? between(1, 20) : between(120, 150);
    Shape x, y;
    if (call_.on_segments()) {
      x = {examples, between(0, 4) ? between(0, 30) : between(300, 900), channels};
      y = {examples, between(0, 4), channels};
    } else {
      call_.channels_last = between(0, 1);
      x = {examples, between(0, 9) ? between(1, 3) : 0};
      y = {examples, between(0, 5)};
      // Only a large call wakes further threads.
      const bool large = between(0, 9) == 0;
      for (Index axis = 0, rank = large ? 2 : between(1, 3); axis < rank; ++axis) {
        x.push_back(large ? between(25, 35) : between(1, 18 / rank));
        y.push_back(between(1, 3));
        call_.slopes.push_back(between(0, 3) ? kNoSlope : between(kByOrigin, kByLength));
      }
      for (Shape* shape : {&x, &y}) {
        shape->insert(call_.channels_last ? shape->end() : shape->begin() + 2, channels);
      }
    }
    const bool maximum = call_.operation == Operation::kBoxMax || call_.compares_segments();
    call_.operands = {values(type, call_.backward() ? y : x)};
    call_.results = {allocate(Type::kFloat32, call_.backward() ? x : y)};
    if (maximum && between(0, 1)) call_.results.push_back(allocate(Type::kInt32, y));
    for (int i = 0; i < 2 * moments; ++i) call_.results.push_back(allocate(Type::kFloat32, y));
    add_other_operands();
  }

  // Returns what went wrong, or null.
  const char* fault() {
    const std::vector<std::uint32_t> expected = results(1);
    if (!refuses_unknown_operation()) return "an unknown operation was run";
    for (const char* name : instruction_sets()) {
      use_instruction_set(name);
      if (results(between(1, 5)) != expected) return "the results differ between runs";
    }
    if (call_.operation == Operation::kBoxSum && !continues(expected)) {
      return "a call that continues a result changes the wrong boxes";
    }
    if (call_.on_segments() || call_.backward() || call_.y().shape[1] < 2) return nullptr;
    // All but the first box are drawn again.
    const Call before = call_;
    add_other_operands();
    const Index boxes = call_.y().shape[0] * call_.y().shape[1];
    if (boxes == 0) return nullptr;
    for (int i : {1, 2}) {
      const Array& array = before.operands[i];
      std::memcpy(call_.operands[i].data, array.data, 4 * count_of(array.shape) / boxes);
    }
    const auto first_box_end = expected.begin() + count_of(call_.y().shape) / boxes;
    const bool same = std::equal(expected.begin(), first_box_end, results(2).begin());
    return same ? nullptr : "a box depends on the others";
  }

 private:
  bool refuses_unknown_operation() const try {
    Call unknown = call_;
    unknown.operation = Operation(99);
    run(unknown, {});
    return false;
  } catch (const std::invalid_argument& error) {
    return std::strcmp(error.what(), "unknown operation") == 0;
  }

  // With the result as a fourth operand, exactly the boxes without an image stay as they were.
  bool continues(std::vector<std::uint32_t> expected) {
    call_.operands.push_back(call_.y());
    const std::vector<std::uint32_t> actual = results(between(1, 5));
    call_.operands.pop_back();
    const auto* images = static_cast<const std::int32_t*>(call_.operands[2].data);
    const Index boxes = count_of(call_.operands[2].shape);
    for (Index i = 0, n = expected.size(); i < n; ++i) {
      const Index image = images[i / (n / boxes)];
      if (image < 0 || image >= call_.x().shape[1]) expected[i] = 0x01010101u * runs_;
    }
    return actual == expected;
  }

  Index between(Index low, Index high) { return low + Index(random_() % (high - low + 1)); }

  Array allocate(Type type, const Shape& shape) {
    const Index bytes = type == Type::kBfloat16 || type == Type::kFloat16 ? 2 : 4;
    memory_.emplace_back(new char[bytes * count_of(shape)]);
    return {type, memory_.back().get(), shape};
  }

  template <class T, class Draw>
  Array filled(Type type, const Shape& shape, const Draw& draw) {
    const Array array = allocate(type, shape);
    for (Index i = 0, n = count_of(shape); i < n; ++i) static_cast<T*>(array.data)[i] = draw(i);
    return array;
  }

  float or_wild(float tame, Index rarity) {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    constexpr float kWild[] = {NAN, kInfinity, -kInfinity, 3e38f, -3e38f, 3e9f, -1e9f, 0, -1};
    return between(0, rarity) ? tame : kWild[between(0, std::size(kWild) - 1)];
  }

  Array values(Type type, const Shape& shape) {
    if (type == Type::kFloat32) {
      return filled<float>(type, shape, [&](Index i) {
        return i % 97 ? float(i * 7919 % 101) / 7 - 7 : or_wild(1, 3);
      });
    }
    return filled<std::uint16_t>(type, shape, [](Index i) { return 0x3000 + i * 7919 % 4093; });
  }

  // Mostly from 0 to `count - 1`.
  Array integers(const Shape& shape, Index count) {
    using Limits = std::numeric_limits<std::int32_t>;
    return filled<std::int32_t>(Type::kInt32, shape, [&](Index) -> std::int32_t {
      if (between(0, 15)) return between(between(0, 3) ? 0 : -1, count);
      return between(0, 1) ? Limits::min() + between(0, 1) : Limits::max() - between(0, 1);
    });
  }

  void add_other_operands() {
    const Shape x = call_.x().shape, y = call_.y().shape;
    call_.operands.resize(1);
    if (call_.on_segments()) return call_.operands.push_back(integers({x[0], x[1]}, y[1]));
    const Shape sizes = call_.spatial(call_.x()), outs = call_.spatial(call_.y());
    const Index rows = std::accumulate(outs.begin(), outs.end(), Index{0});
    const Index size = *std::max_element(sizes.begin(), sizes.end());
    if (call_.operation == Operation::kPut) {
      return call_.operands.push_back(integers(y, x[1] * count_of(sizes)));
    }
    const Shape samples = {y[0], y[1], rows, 5};
    const auto draw = [&](Index i) {
      const Index column = i % 5;
      if (column < 2) return or_wild(between(-8, column ? 24 : 4 * size) / 4.f, 25);
      return or_wild(column == 3 ? 0 : 3, 25);
    };
    call_.operands.push_back(call_.operation == Operation::kBoxMax
                                 ? integers({y[0], y[1], rows, 2}, size)
                                 : filled<float>(Type::kFloat32, samples, draw));
    call_.operands.push_back(integers({y[0], y[1]}, x[1]));
  }

  // The bits of all results, with every NaN alike.
  std::vector<std::uint32_t> results(Index threads) {
    for (const Array& result : call_.results) {
      std::memset(result.data, ++runs_, 4 * count_of(result.shape));
    }
    std::vector<std::thread> helpers;
    run(call_, {threads, [&](std::function<void()> task) { helpers.emplace_back(task); }});
    for (std::thread& helper : helpers) helper.join();
    std::vector<std::uint32_t> bits;
    for (const Array& result : call_.results) {
      const Index count = count_of(result.shape);
      bits.resize(bits.size() + count);
      std::uint32_t* words = bits.data() + bits.size() - count;
      if (count) std::memcpy(words, result.data, 4 * count);
      for (Index i = 0; i < count && result.type == Type::kFloat32; ++i) {
        if ((words[i] & 0x7fffffff) > 0x7f800000) words[i] = 0x7fc00000;
      }
    }
    return bits;
  }

  std::mt19937 random_;
  std::vector<std::unique_ptr<char[]>> memory_;
  Call call_;
  int runs_ = 0;
};

}  // namespace
}  // namespace jaxpool::regions

int main(int count, char** arguments) {
  if (count != 3) return std::fputs("Usage: harness FIRST_SEED TRIALS\n", stderr), 2;
  const unsigned first = std::atoi(arguments[1]), trials = std::atoi(arguments[2]);
  for (unsigned seed = first; seed < first + trials; ++seed) {
    if (const char* fault = jaxpool::regions::Trial(seed).fault()) {
      return std::fprintf(stderr, "Boxes and segments, seed %u: %s.\n", seed, fault), 1;
    }
  }
  std::printf("Boxes and segments: %u trials passed.\n", trials);
}
