#pragma once

#include <span>
#include <string>
#include <vector>

namespace cuvee::frontend {

/// What nvcc's flags ask for.
struct Options {
  std::vector<std::string> files;
  std::vector<std::string> macros;           ///< "-DNAME=VALUE" and "-UNAME", in order.
  std::vector<std::string> include_folders;  ///< From -I.
  std::vector<std::string> system_folders;   ///< From -isystem.
  std::vector<std::string> last_folders;     ///< Searched after Cuvee's own.
  std::vector<std::string> forced_includes;
  std::vector<std::string> library_folders;
  std::vector<std::string> libraries;
  std::vector<std::string> shared_flags;  ///< For both sides, as Clang's -cc1 spells them.
  std::vector<std::string> host_flags;    ///< Likewise, for the host side alone.
  std::string cxx_standard = "c++20";
  std::string c_standard = "gnu17";
  std::string device;  ///< From --device.
  int host_optimization = 2;
  int architecture = 0;  ///< 90 for sm_90; 0 for the device's own.
  bool check = false;
  bool host_lines = false;  ///< Whether host code has line tables.
  bool mpi = false;
  bool all_cuda = false;
  bool fast_math = false;
  bool fuse_multiply_add = true;
  bool openmp = false;
};

/// Reads flags and file names. Throws on a flag that is unknown or lacks its value.
Options parse_options(std::span<const std::string> arguments);

}  // namespace cuvee::frontend
