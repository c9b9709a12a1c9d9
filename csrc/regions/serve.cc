// Decodes a request for this engine, and runs it.
#include "regions/call.h"

namespace jaxpool::regions {
namespace {

constexpr Named<Operation> kOperations[] = {{"box_sum", Operation::kBoxSum},
                                            {"box_spread", Operation::kBoxSpread},
                                            {"box_max", Operation::kBoxMax},
                                            {"put", Operation::kPut},
                                            {"segment_sum", Operation::kSegmentSum},
                                            {"segment_max", Operation::kSegmentMax},
                                            {"segment_min", Operation::kSegmentMin},
                                            {"segment_moments", Operation::kSegmentMoments}};

}  // namespace

void run(const Call& call, const Threads& threads) {
  check(call);
  if (call.results[0].elements() == 0) return;
  call.on_segments() ? run_segments(call, threads) : run_boxes(call, threads);
}

void serve(const Request& request) {
  const Attributes& given = request.attributes;
  run({named(kOperations, given.text("operation"), "unknown operation"),
       given.flag("channels_last"), given.integers("slopes"), request.operands, request.results},
      request.threads);
}

}  // namespace jaxpool::regions
