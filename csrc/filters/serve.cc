// Decodes a request for this engine, and hands it to the kernel of its operation.
#include "filters/call.h"

namespace jaxpool::filters {
namespace {

constexpr Named<Operation> kOperations[] = {{"window_median", Operation::kWindowMedian},
                                            {"blur", Operation::kBlur},
                                            {"blur_transpose", Operation::kBlurTranspose},
                                            {"window_moments", Operation::kWindowMoments},
                                            {"moment_gradient", Operation::kMomentGradient}};

}  // namespace

void run(const Call& call, const Threads& threads) {
  check(call);
  if (call.results[0].elements() == 0) return;
  const bool is_plane = std::all_of(call.axes, call.axes + kRank, std::mem_fn(&Axis::is_whole));
  switch (call.operation) {
    case Operation::kWindowMedian:
      return median(call, threads);
    case Operation::kBlur:
    case Operation::kBlurTranspose:
      return blur(call, threads);
    case Operation::kWindowMoments:
      return (is_plane ? plane_moments : moments)(call, threads);
    case Operation::kMomentGradient:
      return (is_plane ? plane_moment_gradient : moment_gradient)(call, threads);
  }
}

void serve(const Request& request) {
  const Attributes& given = request.attributes;
  const std::optional<Operation> operation = find_named(kOperations, given.text("operation"));
  // Older programs send their sums and extremes here if those have a padding mode.
  if (!operation) return windows::serve(request);
  const double correction = given.has("correction") ? given.real("correction") : 0;
  run({decode_windowed(request, operand_count(*operation)), *operation, correction},
      request.threads);
}

}  // namespace jaxpool::filters
