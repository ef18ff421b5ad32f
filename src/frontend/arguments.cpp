// Clang's driver would spend its time searching for GCC and CUDA, so we spell out its answer.
#include "frontend/arguments.hpp"

#include <llvm/ADT/STLExtras.h>

#include <format>

#include "support/resources.hpp"
#include "support/settings.hpp"
#include "support/target.hpp"

namespace cuvee::frontend {
namespace {

using Arguments = std::vector<std::string>;

void add(Arguments& arguments, const Arguments& more) { llvm::append_range(arguments, more); }

void add_headers(Arguments& arguments, Side side) {
  Arguments folders = {"cuvee", "cuda", "cuda/cccl"};
  if (is_cuda(side)) folders.emplace_back("clang/cuda_wrappers");
  if (side != Side::c) add(folders, {"c++", std::format("c++/{}", host_triple), "c++/backward"});
  folders.emplace_back("clang");
  for (const std::string& folder : folders) {
    add(arguments, {"-internal-isystem", resource("include/" + folder)});
  }
  add(arguments,
      {"-nostdsysteminc", "-nobuiltininc", "-internal-externc-isystem", resource("include/c")});
  for (const std::string& folder : Arguments{toolkit_folder() + "/include", "/usr/local/include",
                                             "/usr/include/x86_64-linux-gnu", "/usr/include"}) {
    add(arguments, {"-idirafter", folder});
  }
}

void add_host(Arguments& arguments, const Options& options) {
  add(arguments,
      {"-triple", host_triple, "-target-cpu", "x86-64", "-tune-cpu", "generic",
       "-mrelocation-model", "pic", "-pic-level", "2", "-funwind-tables=2", "-mconstructor-aliases",
       "-ffp-contract=off", std::format("-O{}", options.host_optimization)});
  // nvcc leaves host code unoptimised unless asked, and many programs count on what that forgives.
  add(arguments, {"-fwrapv", "-relaxed-aliasing", "-fno-finite-loops"});
  if (options.openmp) arguments.emplace_back("-fopenmp");
  if (options.host_lines)
    add(arguments, {"-debug-info-kind=line-tables-only", "-fdebug-compilation-dir=.",
                    "-dwarf-version=4", "-fno-optimize-sibling-calls"});
  add(arguments, options.host_flags);
}

void add_device(Arguments& arguments, const Options& options) {
  add(arguments,
      {"-triple", device_triple, "-aux-triple", host_triple, "-aux-target-cpu", "x86-64",
       "-fcuda-is-device", "-target-cpu", std::format("sm_{}", options.architecture),
       "-target-feature", "+ptx88", "-fno-threadsafe-statics", "-O2",
       "-debug-info-kind=line-tables-only", "-fdebug-compilation-dir=.",
       options.fuse_multiply_add ? "-ffp-contract=fast-honor-pragmas" : "-ffp-contract=off"});
  // Lanes pass unset values to shuffles, from which LLVM must conclude nothing.
  arguments.emplace_back("-no-enable-noundef-analysis");
  if (options.fast_math) arguments.emplace_back("-fdenormal-fp-math-f32=preserve-sign");
  if (options.openmp) arguments.emplace_back("-D_OPENMP=201511");
}

}  // namespace

std::vector<std::string> language_arguments(Side side, const Options& options) {
  // Programs written for nvcc and GCC rely on what these two only warn about.
  Arguments arguments = {"-fno-strict-return",
                         "-Wno-c++11-narrowing",
                         "-Wno-register",
                         "-Wno-reserved-user-defined-literal",
                         "-Wno-writable-strings",
                         "-Wno-vla-cxx-extension",
                         "-Wno-unknown-warning-option",
                         "-fgnuc-version=4.2.1",
                         "-discard-value-names",
                         "-disable-llvm-passes",
                         "-disable-llvm-verifier",
                         "-ferror-limit",
                         "19"};
  if (side == Side::cuda_device) {
    add_device(arguments, options);
  } else {
    add_host(arguments, options);
  }
  if (side == Side::c) {
    add(arguments, {"-x", "c", "-std=" + options.c_standard, "-Wno-error=int-conversion",
                    "-Wno-error=implicit-function-declaration", "-Wno-error=implicit-int",
                    "-Wno-error=incompatible-pointer-types"});
  } else {
    add(arguments, {"-x", is_cuda(side) ? "cuda" : "c++", "-std=" + options.cxx_standard,
                    "-fcxx-exceptions", "-fexceptions", "-fdeprecated-macro"});
  }
  if (is_cuda(side)) {
    add(arguments, {"-target-sdk-version=12.9", "-fcuda-allow-variadic-functions",
                    std::format("-D__CUDA_ARCH_LIST__={}0", options.architecture)});
    if (options.fast_math) arguments.emplace_back("-fgpu-approx-transcendentals");
  }
  if (side == Side::cuda_host) add(arguments, {"-aux-triple", device_triple});
  add_headers(arguments, side);
  for (const std::string& folder : options.last_folders) add(arguments, {"-idirafter", folder});
  add(arguments, options.shared_flags);
  return arguments;
}

std::vector<std::string> search_arguments(const Options& options) {
  Arguments arguments;
  for (const std::string& folder : options.include_folders) add(arguments, {"-I", folder});
  for (const std::string& folder : options.system_folders) add(arguments, {"-isystem", folder});
  return arguments;
}

std::string toolkit_folder() {
  const std::string home = setting("CUDA_HOME");
  return home.empty() ? "/usr/local/cuda" : home;
}

}  // namespace cuvee::frontend
