// The library's public symbols, and the only file that knows XLA. It turns a call into a `Request`,
// and exceptions into XLA's errors.
#include "xla/ffi/api/ffi.h"

#include <stdexcept>

#include "runtime/instruction_set.h"
#include "runtime/request.h"

namespace jaxpool {
namespace {

namespace ffi = xla::ffi;

template <class T>
T value_of(ffi::ErrorOr<T> answer) {
  if (!answer.has_value()) throw std::invalid_argument(answer.error().message());
  return *answer;
}

class XlaAttributes final : public Attributes {
 public:
  explicit XlaAttributes(ffi::Dictionary all) : all_(all) {}

  bool has(std::string_view name) const override { return all_.contains(name); }
  bool flag(std::string_view name) const override { return value_of(all_.get<bool>(name)); }
  Index integer(std::string_view name) const override { return value_of(all_.get<Index>(name)); }
  double real(std::string_view name) const override { return value_of(all_.get<double>(name)); }
  std::string_view text(std::string_view name) const override {
    return value_of(all_.get<std::string_view>(name));
  }
  std::vector<Index> integers(std::string_view name) const override {
    const ffi::Span<const Index> values = value_of(all_.get<ffi::Span<const Index>>(name));
    return {values.begin(), values.end()};
  }

 private:
  ffi::Dictionary all_;
};

// XLA may copy an array that is reshaped. So buffers keep the user's shape, and the shape in which
// the kernels see each comes in an attribute: its rank, and then its sizes. This takes the one that
// starts at `next`, and moves that on.
Array to_array(const ffi::AnyBuffer& buffer, const std::vector<Index>& shapes, std::size_t& next) {
  constexpr std::pair<ffi::DataType, Type> kTypes[] = {
      {ffi::F32, Type::kFloat32}, {ffi::BF16, Type::kBfloat16}, {ffi::F16, Type::kFloat16},
      {ffi::U8, Type::kUint8},    {ffi::S8, Type::kInt8},       {ffi::U16, Type::kUint16},
      {ffi::S16, Type::kInt16},   {ffi::S32, Type::kInt32},     {ffi::PRED, Type::kUint8}};
  Array array;
  for (const auto& [theirs, ours] : kTypes) {
    if (buffer.element_type() == theirs) array.type = ours;
  }
  array.data = buffer.untyped_data();
  require(next < shapes.size() && std::size_t(shapes[next]) < shapes.size() - next,
          "each array must have a shape");
  const auto first = shapes.begin() + next + 1;
  array.shape.assign(first, first + shapes[next]);
  next += 1 + array.shape.size();
  Index elements = 1;
  for (Index size : array.shape) {
    require(size >= 0 && !__builtin_mul_overflow(elements, size, &elements),
            "a shape has a size that is negative or too large");
  }
  require(std::size_t(elements) == buffer.element_count(),
          "a shape must have as many elements as its array");
  return array;
}

ffi::Error handle(void (*serve)(const Request&), ffi::ThreadPool pool, ffi::RemainingArgs operands,
                  ffi::RemainingRets results, ffi::Dictionary dictionary) try {
  const XlaAttributes attributes(dictionary);
  const auto schedule = [&](std::function<void()> task) { pool.Schedule(std::move(task)); };
  Request request = {attributes, {}, {}, {pool.num_threads(), schedule}};
  const std::vector<Index> shapes = attributes.integers("shapes");
  std::size_t next = 0;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    request.operands.push_back(to_array(value_of(operands.get<ffi::AnyBuffer>(i)), shapes, next));
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    request.results.push_back(to_array(*value_of(results.get<ffi::AnyBuffer>(i)), shapes, next));
  }
  serve(request);
  return ffi::Error::Success();
} catch (const std::invalid_argument& error) {
  return ffi::Error::InvalidArgument(std::string("jaxpool kernel: ") + error.what());
} catch (const std::bad_alloc&) {
  return ffi::Error(ffi::ErrorCode::kResourceExhausted, "jaxpool kernel: out of scratch memory");
} catch (const std::logic_error& error) {
  return ffi::Error::Internal(std::string("jaxpool kernel: ") + error.what());
}

// All handlers have this type, so that XLA's templates are compiled once.
struct Engine {
  void (*serve)(const Request&);

  ffi::Error operator()(ffi::ThreadPool pool, ffi::RemainingArgs operands,
                        ffi::RemainingRets results, ffi::Dictionary attributes) const {
    return handle(serve, pool, operands, results, attributes);
  }
};

auto binding() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets().Attrs();
}

}  // namespace
}  // namespace jaxpool

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxpool_handler, jaxpool::Engine{jaxpool::windows::serve},
                              jaxpool::binding());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxpool_filters_handler, jaxpool::Engine{jaxpool::filters::serve},
                              jaxpool::binding());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxpool_regions_handler, jaxpool::Engine{jaxpool::regions::serve},
                              jaxpool::binding());

// Null once `index` is past the last.
extern "C" const char* jaxpool_available_instruction_set(int index) {
  const std::vector<const char*> names = jaxpool::instruction_sets();
  return std::size_t(index) < names.size() ? names[index] : nullptr;
}

extern "C" const char* jaxpool_instruction_set() { return jaxpool::instruction_set(); }

extern "C" bool jaxpool_use_instruction_set(const char* name) {
  return jaxpool::use_instruction_set(name);
}

#pragma GCC visibility pop
