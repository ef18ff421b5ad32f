#pragma once

#include <string>
#include <string_view>

namespace cuvee {

/// The path of a file under share/cuvee, found relative to this library so that it can be moved.
/// An installed Cuvee borrows some from other packages of its environment, which hold them instead.
std::string resource(std::string_view name);

/// Whether a path is that of a header among the resources, and so not one of the user's.
bool is_own_header(std::string_view path);

/// A resource's contents, which stay mapped for the life of the process.
std::string_view resource_bytes(std::string_view name);

/// Opens a shared library among the resources.
void* open_resource_library(std::string_view name);

/// Text that changes whenever Cuvee is rebuilt or upgraded, whatever the files' times say.
const std::string& build_identity();

}  // namespace cuvee
