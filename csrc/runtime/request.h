// A call as it arrives, in terms that owe nothing to XLA. Each engine decodes it into its own.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "runtime/array.h"
#include "runtime/errors.h"
#include "runtime/threads.h"

namespace jaxpool {

// The static arguments of a call, by name. Asking for one that is missing, or that has another
// type, refuses the call. Programs that were compiled ahead of time lack the attributes that were
// added later, so each of those needs a default.
class Attributes {
 public:
  virtual bool has(std::string_view name) const = 0;
  virtual bool flag(std::string_view name) const = 0;
  virtual Index integer(std::string_view name) const = 0;
  virtual double real(std::string_view name) const = 0;
  virtual std::string_view text(std::string_view name) const = 0;
  virtual std::vector<Index> integers(std::string_view name) const = 0;

 protected:
  ~Attributes() = default;
};

struct Request {
  const Attributes& attributes;
  std::vector<Array> operands;
  std::vector<Array> results;
  Threads threads;
};

template <class T>
using Named = std::pair<std::string_view, T>;

// What `name` stands for in a table, if anything.
template <class T, std::size_t kSize>
std::optional<T> find_named(const Named<T> (&table)[kSize], std::string_view name) {
  for (const auto& [known, value] : table) {
    if (known == name) return value;
  }
  return std::nullopt;
}

// The same, where an unknown name refuses the call with `complaint`.
template <class T, std::size_t kSize>
T named(const Named<T> (&table)[kSize], std::string_view name, const char* complaint) {
  const std::optional<T> value = find_named(table, name);
  require(value.has_value(), complaint);
  return *value;
}

// Each engine decodes, checks and runs a request. It throws std::invalid_argument unless it can run
// within the arrays, and std::bad_alloc if there is no memory for scratch.
namespace windows {
void serve(const Request& request);
}
namespace filters {
void serve(const Request& request);
}
namespace regions {
void serve(const Request& request);
}

}  // namespace jaxpool
