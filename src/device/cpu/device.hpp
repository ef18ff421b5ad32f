#pragma once

#include "device/device.hpp"

namespace cuvee::cpu {

std::unique_ptr<Device> open_device();

}  // namespace cuvee::cpu
