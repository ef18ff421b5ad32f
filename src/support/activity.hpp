#pragma once

#include <cstdint>
#include <string>

namespace cuvee {

/// Work that may keep the user waiting. After a second of it, a terminal shows the latest activity
/// and the time so far, which are wiped when it ends. Files and pipes get nothing.
class Activity {
 public:
  explicit Activity(std::string description);
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

  /// For after a jump that may have skipped destructors.
  static void end_all();

 private:
  uint64_t number_ = 0;
};

}  // namespace cuvee
