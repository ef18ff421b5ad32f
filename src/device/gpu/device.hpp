#pragma once

#include "cuvee/error.hpp"
#include "device/device.hpp"

namespace cuvee::gpu {

/// The machine has no GPU at all, as opposed to one that cannot be used.
class Absent : public Error {
 public:
  using Error::Error;
};

/// Starts the driver, and returns the first GPU's compute capability.
int find_architecture();

std::unique_ptr<Device> open_device(int architecture);

}  // namespace cuvee::gpu
