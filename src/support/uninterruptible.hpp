#pragma once

namespace cuvee {

/// Marks work that ends by itself and may hold locks, so that Ctrl-C never jumps out of it.
class Uninterruptible {
 public:
  Uninterruptible() { depth = depth + 1; }
  Uninterruptible(const Uninterruptible&) = delete;
  Uninterruptible& operator=(const Uninterruptible&) = delete;
  ~Uninterruptible() { depth = depth - 1; }

  /// How many this thread is in. Signal handlers read it.
  static inline thread_local volatile int depth = 0;
};

}  // namespace cuvee
