// Shares the tasks of one call among XLA's threads.
#pragma once

#include <cstdint>
#include <functional>

namespace jaxpool {

// A pool of `count` threads that belongs to somebody else. A function that is given to `schedule`
// may start late, even after the call has returned.
struct Threads {
  std::int64_t count = 1;
  std::function<void(std::function<void()>)> schedule;
};

// How many threads are worth waking for a call that reads and writes this many bytes.
std::int64_t useful_threads(double bytes);

// Calls `task(i)` once for each `i` from 0 to `count - 1`, and returns when all calls have ended.
//
// Up to `most_threads` threads take part, and the calling thread is one of them. Each starts on a
// stretch of neighbouring tasks, and calls `clean_up`, if there is one, after its last task.
//
// If a task throws, the remaining ones are skipped, and the exception is thrown again in the
// calling thread.
void share_tasks(const Threads& threads, std::int64_t most_threads, std::int64_t count,
                 const std::function<void(std::int64_t)>& task, void (*clean_up)() = nullptr);

}  // namespace jaxpool
