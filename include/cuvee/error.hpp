#pragma once

#include <stdexcept>

namespace cuvee {

/// A failure with a message that is ready to show to the user.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace cuvee
