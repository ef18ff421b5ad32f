#pragma once

#include <string>
#include <string_view>

namespace cuvee {

/// The path of a file under share/cuvee, found relative to this library so that it can be moved.
std::string resource(std::string_view name);

/// A resource's contents, which stay mapped for the life of the process.
std::string_view resource_bytes(std::string_view name);

/// Opens a shared library among the resources.
void* open_resource_library(std::string_view name);

/// Text that changes whenever Cuvee is rebuilt or upgraded.
const std::string& build_identity();

}  // namespace cuvee
