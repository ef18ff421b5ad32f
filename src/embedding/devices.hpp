#pragma once

#include "device/device.hpp"

namespace cuvee::embedding {

/// Opened on first use. Throws if there is no such device.
Device& device(bool on_gpu);

}  // namespace cuvee::embedding
