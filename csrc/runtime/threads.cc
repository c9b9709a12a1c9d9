#include "runtime/threads.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <new>
#include <thread>
#include <vector>

namespace jaxpool {
namespace {

using Index = std::int64_t;
using Task = std::function<void(Index)>;

// Each thread starts on its own stretch of tasks, which keeps its reads sequential, and then helps
// with the other stretches. So the work ends even if no helper ever starts, as when the pool is
// busy with other calls. A helper that starts late finds no task left, and never touches `task`.
class SharedTasks {
 public:
  SharedTasks(Index threads, Index count, const Task& task, void (*clean_up)())
      : task_(task), clean_up_(clean_up), stretches_(threads), unfinished_(count) {
    for (Index t = 0; t < threads; ++t) {
      stretches_[t].next = count * t / threads;
      stretches_[t].end = count * (t + 1) / threads;
    }
  }

  void work(std::size_t thread) {
    Index finished = 0;
    for (std::size_t i = 0; i < stretches_.size(); ++i) {
      Stretch& stretch = stretches_[(thread + i) % stretches_.size()];
      for (Index next = stretch.next++; next < stretch.end; next = stretch.next++) {
        try {
          if (!failed_) task_(next);
        } catch (...) {
          if (!failed_.exchange(true)) error_ = std::current_exception();
        }
        ++finished;
      }
    }
    if (finished > 0 && clean_up_) clean_up_();
    unfinished_ -= finished;
  }

  // After work() has returned, each helper is on its last task, so sleeping would not pay.
  void wait() const {
    while (unfinished_ > 0) std::this_thread::yield();
    if (failed_) std::rethrow_exception(error_);
  }

 private:
  struct alignas(64) Stretch {
    std::atomic<Index> next;
    Index end;
  };

  const Task& task_;
  void (*const clean_up_)();
  std::vector<Stretch> stretches_;
  std::atomic<Index> unfinished_;
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

}  // namespace

Index useful_threads(double bytes) {
  constexpr double kBytesPerThread = 256 << 10;  // Waking a thread takes as long as moving these.
  return Index(std::clamp(bytes / kBytesPerThread, 1.0, 1e6));
}

void share_tasks(const Threads& threads, Index most_threads, Index count, const Task& task,
                 void (*clean_up)()) {
  const Index used = std::max<Index>(std::min({threads.count, most_threads, count}), 1);
  const auto shared = std::make_shared<SharedTasks>(used, count, task, clean_up);
  try {
    for (Index t = 1; t < used; ++t) threads.schedule([shared, t] { shared->work(t); });
  } catch (const std::bad_alloc&) {
    // Some helpers may be at work already, so carry on with those.
  }
  shared->work(0);
  shared->wait();
}

}  // namespace jaxpool
