// Decodes a request for this engine.
#include "windows/call.h"

namespace jaxpool::windows {
namespace {

constexpr Named<Operation> kOperations[] = {{"window_sum", Operation::kWindowSum},
                                            {"window_spread", Operation::kWindowSpread},
                                            {"window_max", Operation::kWindowMax},
                                            {"window_argmax", Operation::kWindowArgmax},
                                            {"put", Operation::kPut},
                                            {"quantized_mean", Operation::kQuantizedMean},
                                            {"place", Operation::kPlace},
                                            {"place_transpose", Operation::kPlaceTranspose}};

constexpr Named<Order> kOrders[] = {{"max", Order::kMax}, {"min", Order::kMin}};

constexpr Named<Divisor::Kind> kDivisors[] = {{"fixed", Divisor::kFixed},
                                              {"real", Divisor::kReal},
                                              {"padded", Divisor::kPadded},
                                              {"unmasked real", Divisor::kUnmasked},
                                              {"unmasked padded", Divisor::kUnmaskedOrPadded}};

}  // namespace

void serve(const Request& request) {
  const Attributes& given = request.attributes;
  Call call;
  call.operation = named(kOperations, given.text("operation"), "unknown operation");
  static_cast<Windowed&>(call) = decode_windowed(request, signature_of(call.operation).operands);
  if (given.has("divisor_kind")) {
    call.divisor.kind = named(kDivisors, given.text("divisor_kind"), "unknown kind of divisor");
  }
  if (call.divisor.kind == Divisor::kFixed && given.has("divisor")) {
    call.divisor.value = given.integer("divisor");
  }
  if (given.has("order")) call.order = named(kOrders, given.text("order"), "unknown order");
  call.of_extremes = given.has("of_extremes") && given.flag("of_extremes");
  run(call, request.threads);
}

}  // namespace jaxpool::windows
