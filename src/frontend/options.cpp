#include "frontend/options.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>
#include <llvm/TargetParser/Host.h>

#include <functional>
#include <optional>

#include "frontend/mpi.hpp"
#include "support/error.hpp"

namespace cuvee::frontend {
namespace {

using llvm::StringRef;
using Action = std::function<void(Options&, StringRef value)>;

enum class Value : uint8_t {
  none,
  one,     // "-flag value" or "-flag=value"
  list,    // the same, with commas between several values
  joined,  // the same again, and also "-Ivalue"
  suffix,  // only "-Wvalue"
};

struct Flag {
  std::vector<StringRef> names;
  Value value;
  Action action;
};

void parse_with(std::span<const Flag> flags, std::span<const std::string> arguments, Options&);

Action append(std::vector<std::string> Options::* list, StringRef prefix = "") {
  return
      [=](Options& options, StringRef value) { (options.*list).push_back((prefix + value).str()); };
}

Action enable(bool Options::* setting) {
  return [=](Options& options, StringRef) { options.*setting = true; };
}

void ignore(Options&, StringRef) {}

bool parse_boolean(StringRef value) {
  if (value != "true" && value != "false") fail("expected true or false, not '{}'", value);
  return value == "true";
}

void expect_boolean(Options&, StringRef value) { parse_boolean(value); }

void set_optimization(Options& options, StringRef level) {
  if (level == "0" || level == "1" || level == "2" || level == "3") {
    options.host_optimization = level[0] - '0';
  } else if (level.empty() || level == "s" || level == "g" || level == "fast") {
    options.host_optimization = 2;
  } else {
    fail("unknown optimisation level '{}'", level);
  }
}

void set_standard(Options& options, StringRef standard) {
  (standard.contains("++") ? options.cxx_standard : options.c_standard) = standard;
}

void set_architecture(Options& options, StringRef name) {
  if (name == "native" || name == "all" || name == "all-major") return;
  llvm::SmallVector<StringRef> parts;
  if (!llvm::Regex("^(sm|compute)_([0-9]{2,3})[af]?$").match(name, &parts)) {
    fail("unknown architecture '{}'; it should look like sm_90", name);
  }
  options.architecture = std::stoi(parts[2].str());
}

void set_language(Options& options, StringRef language) {
  if (language != "cu") fail("-x takes only 'cu', not '{}'", language);
  options.all_cuda = true;
}

void set_processor(Options& options, StringRef name) {
  options.host_flags.emplace_back("-target-cpu");
  options.host_flags.push_back((name == "native" ? llvm::sys::getHostCPUName() : name).str());
  if (name != "native") return;
  for (const auto& [feature, present] : llvm::sys::getHostCPUFeatures()) {
    options.host_flags.emplace_back("-target-feature");
    options.host_flags.push_back((present ? "+" : "-") + feature.str());
  }
}

void add_feature(Options& options, StringRef name) {
  options.host_flags.emplace_back("-target-feature");
  options.host_flags.push_back("+" + name.str());
}

/// The flags that nvcc and the host compiler have in common, followed by `more`.
std::vector<Flag> with_common_flags(std::vector<Flag> more) {
  std::vector<Flag> flags = {
      {{"-I", "--include-path"}, Value::joined, append(&Options::include_folders)},
      {{"-isystem", "--system-include"}, Value::list, append(&Options::system_folders)},
      {{"-include", "--pre-include"}, Value::list, append(&Options::forced_includes)},
      {{"-D", "--define-macro"}, Value::joined, append(&Options::macros, "-D")},
      {{"-U", "--undefine-macro"}, Value::joined, append(&Options::macros, "-U")},
      {{"-L", "--library-path"}, Value::joined, append(&Options::library_folders)},
      {{"-l", "--library"}, Value::joined, append(&Options::libraries)},
      {{"-O"}, Value::suffix, set_optimization},
      {{"-std", "--std"}, Value::one, set_standard},
      {{"-w", "--disable-warnings"}, Value::none, append(&Options::shared_flags, "-w")},
      {{"-fopenmp"}, Value::none, enable(&Options::openmp)},
      {{"-g", "-m64", "-pthread"}, Value::none, ignore},
  };
  llvm::append_range(flags, std::move(more));
  return flags;
}

void parse_host_flags(Options& options, StringRef text) {
  static const std::vector<Flag> flags = with_common_flags({
      {{"-W"}, Value::suffix, append(&Options::host_flags, "-W")},
      {{"-march"}, Value::one, set_processor},
      {{"-mtune", "-ffp-contract", "-fvisibility", "-fdiagnostics-color"}, Value::one, ignore},
      {{"-m"}, Value::suffix, add_feature},
      {{"-ffast-math"}, Value::none, append(&Options::host_flags, "-ffast-math")},
      {{"-fwrapv",
        "-fno-strict-aliasing",
        "-fPIC",
        "-fpic",
        "-fPIE",
        "-pipe",
        "-pedantic",
        "-rdynamic",
        "-fexceptions",
        "-fpermissive",
        "-funroll-loops",
        "-ftree-vectorize",
        "-fstrict-aliasing",
        "-fno-omit-frame-pointer",
        "-fomit-frame-pointer",
        "-fno-math-errno",
        "-fno-fast-math",
        "-finline-functions",
        "-fopenmp-simd",
        "-ggdb"},
       Value::none,
       ignore},
  });
  llvm::SmallVector<StringRef> words;
  llvm::SplitString(text, words, ", ");
  parse_with(flags, std::vector<std::string>(words.begin(), words.end()), options);
}

const std::vector<Flag>& nvcc_flags() {
  static const std::vector<Flag> flags = with_common_flags({
      {{"--device"}, Value::one, [](Options& options, StringRef name) { options.device = name; }},
      {{"--check"}, Value::none, enable(&Options::check)},
      {{"--optimize"}, Value::one, set_optimization},
      {{"-arch", "--gpu-architecture"}, Value::one, set_architecture},
      {{"-x", "--x"}, Value::one, set_language},
      {{"-Xcompiler", "--compiler-options"}, Value::one, parse_host_flags},
      {{"-use_fast_math", "--use_fast_math"}, Value::none, enable(&Options::fast_math)},
      {{"-fmad", "--fmad"},
       Value::one,
       [](Options& options, StringRef value) { options.fuse_multiply_add = parse_boolean(value); }},
      // Device code is always linked across files, and exact arithmetic satisfies either setting.
      {{"-rdc", "--relocatable-device-code", "-prec-div", "--prec-div", "-prec-sqrt", "--prec-sqrt",
        "-ftz", "--ftz"},
       Value::one,
       expect_boolean},
      // These only steer how nvcc builds, or ask for what is always on.
      {{"-gencode", "--generate-code", "-code", "--gpu-code", "-Xptxas", "--ptxas-options",
        "-Xcudafe", "-maxrregcount", "--maxrregcount", "-ccbin", "--compiler-bindir", "-cudart",
        "--cudart", "-t", "--threads", "-diag-suppress", "--diag-suppress", "-default-stream",
        "--default-stream"},
       Value::one,
       ignore},
      {{"-G",
        "--device-debug",
        "--debug",
        "-lineinfo",
        "--generate-line-info",
        "-expt-relaxed-constexpr",
        "--expt-relaxed-constexpr",
        "-extended-lambda",
        "--extended-lambda",
        "-expt-extended-lambda",
        "--expt-extended-lambda",
        "-Wno-deprecated-gpu-targets",
        "--Wno-deprecated-gpu-targets",
        "-forward-unknown-to-host-compiler",
        "-res-usage",
        "--resource-usage",
        "-src-in-ptx",
        "--source-in-ptx",
        "-dlto",
        "--dlink-time-opt",
        "-restrict",
        "--restrict",
        "-extra-device-vectorization",
        "--extra-device-vectorization",
        "-allow-unsupported-compiler",
        "--allow-unsupported-compiler"},
       Value::none,
       ignore},
  });
  return flags;
}

struct Match {
  const Flag* flag;
  std::optional<StringRef> value;
};

Match match(std::span<const Flag> flags, StringRef argument) {
  // Whole names first, so that -lineinfo is not taken for a library.
  const auto [name, value] = argument.split('=');
  for (const Flag& flag : flags) {
    if (flag.value == Value::suffix) continue;
    if (llvm::is_contained(flag.names, argument)) return {&flag, std::nullopt};
    if (flag.value != Value::none && llvm::is_contained(flag.names, name)) return {&flag, value};
  }
  for (const Flag& flag : flags) {
    const bool attaches = flag.value == Value::joined || flag.value == Value::suffix;
    if (attaches && argument.starts_with(flag.names[0])) {
      return {&flag, argument.drop_front(flag.names[0].size())};
    }
  }
  fail("unknown flag '{}'", argument);
}

/// Splits at commas, except inside the quotes and brackets of a macro's value.
std::vector<std::string> split_list(StringRef text) {
  std::vector<std::string> items(1);
  int depth = 0;
  bool quoted = false;
  for (const char character : text) {
    quoted ^= character == '"';
    if (!quoted) depth += StringRef("({").contains(character) - StringRef(")}").contains(character);
    if (character == ',' && !quoted && depth == 0) {
      items.emplace_back();
    } else {
      items.back() += character;
    }
  }
  std::erase(items, "");
  return items;
}

void parse_with(std::span<const Flag> flags, std::span<const std::string> arguments,
                Options& options) {
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string& argument = arguments[index];
    if (!argument.starts_with('-')) {
      options.files.push_back(argument);
      continue;
    }
    auto [flag, value] = match(flags, argument);
    if (flag->value != Value::none && !value) {
      if (++index == arguments.size()) fail("the flag '{}' needs a value", argument);
      value = arguments[index];
    }
    if (flag->value == Value::list || flag->value == Value::joined) {
      for (const std::string& item : split_list(value.value_or(""))) flag->action(options, item);
    } else {
      flag->action(options, value.value_or(""));
    }
  }
}

}  // namespace

Options parse_options(std::span<const std::string> arguments) {
  Options options;
  parse_with(nvcc_flags(), arguments, options);
  options.mpi = llvm::is_contained(options.libraries, "mpi") ||
                llvm::is_contained(options.libraries, "mpich");
  if (options.mpi) add_mpi_folders(options);
  options.host_lines = options.check;
  if (options.check && options.device == "gpu") fail("--check runs on the CPU device, not the GPU");
  if (options.check && (options.device.empty() || options.device == "auto")) options.device = "cpu";
  return options;
}

}  // namespace cuvee::frontend
