#include "frontend/unit.hpp"

#include <llvm/IR/InlineAsm.h>

#include <filesystem>
#include <future>

#include "frontend/closed_libraries.hpp"
#include "frontend/dialect.hpp"
#include "frontend/host_code.hpp"
#include "frontend/precompiled.hpp"
#include "frontend/source.hpp"
#include "support/activity.hpp"
#include "support/error.hpp"
#include "support/trace.hpp"

namespace cuvee::frontend {
namespace {

Side host_side(const std::string& file, const Options& options) {
  const std::string extension = std::filesystem::path(file).extension();
  if (options.all_cuda || extension == ".cu") return Side::cuda_host;
  if (extension == ".cpp" || extension == ".cc" || extension == ".cxx") return Side::cxx;
  if (extension == ".c") return Side::c;
  fail("cannot tell the language of '{}': name it .cu, .cpp or .c, or pass -x cu", file);
}

/// Those are files that Clang never sees, so their changes would go unnoticed.
bool assembler_reads_files(llvm::Module& module) {
  const auto reads = [](llvm::StringRef text) {
    return text.contains(".incbin") || text.contains(".include");
  };
  return reads(module.getModuleInlineAsm()) ||
         llvm::any_of(collect<llvm::CallInst>(module), [&](const llvm::CallInst* call) {
           const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand());
           return assembly && reads(assembly->getAsmString());
         });
}

struct CompiledSide : ClangReport {
  std::string code;
};

CompiledSide compile_side(Side side, const Unit& unit, std::string source, Options options,
                          const Cache& cache) {
  Dependencies of_headers;
  if (is_cuda(side)) respell_for_clang(source);
  // So that the CPU device can name the line of a call that it lacks.
  options.host_lines |= mentions_closed_library(source);
  ClangJob job = plan_parse(side, options, unit.file, source, cache, of_headers);
  ParsedModule parsed = [&] {
    const Trace trace(side == Side::cuda_device ? "parse device side" : "parse", unit.file);
    return parse_to_module(job);
  }();
  parsed.dependencies.merge(of_headers);
  std::string code;
  if (!parsed.failed) {
    parsed.repeatable &= !assembler_reads_files(*parsed.module);
    code = side == Side::cuda_device ? write_bitcode(*parsed.module)
                                     : compile_host_code(*parsed.module, unit.name, options);
  }
  return {static_cast<ClangReport&&>(parsed), std::move(code)};
}

}  // namespace

Unit compile_unit(const std::string& file, const Options& options, const Cache& cache) {
  return compile_unit(file, read_source(file), options, cache);
}

Unit compile_unit(const std::string& file, const std::string& source, const Options& options,
                  const Cache& cache) {
  const Trace trace("compile", file);
  const Side side = host_side(file, options);
  const Digest key =
      cache_key("unit", std::filesystem::current_path().string(), file, source,
                language_arguments(side, options), language_arguments(Side::cuda_device, options),
                search_arguments(options), options.macros, options.forced_includes);
  Unit unit{.file = file, .name = key.hex()};

  // All ranks start at once, and one can compile for the rest.
  const std::shared_ptr<void> turn = options.mpi ? cache.take_turn(key) : nullptr;
  if (const Bytes entry = cache.load(key)) {
    RecordReader reader(entry.view());
    if (Dependencies(reader).unchanged()) {
      unit.host_object = entry.part(reader.text());
      unit.device_bitcode = entry.part(reader.text());
      unit.diagnostics = reader.text();
      return unit;
    }
  }

  const Activity activity("compiling " + file);
  auto pending = std::async(std::launch::async, [&] {
    return is_cuda(side) ? compile_side(Side::cuda_device, unit, source, options, cache)
                         : CompiledSide();
  });
  CompiledSide host = compile_side(side, unit, source, options, cache);
  CompiledSide device = pending.get();
  unit.diagnostics = merge_diagnostics(host.diagnostics, device.diagnostics);
  unit.failed = host.failed || device.failed;
  if (!unit.failed && host.repeatable && device.repeatable) {
    RecordWriter writer;
    host.dependencies.merge(device.dependencies);
    host.dependencies.write(writer);
    writer.add(host.code);
    writer.add(device.code);
    writer.add(unit.diagnostics);
    cache.store(key, writer.bytes());
  }
  unit.host_object = Bytes(std::move(host.code));
  unit.device_bitcode = Bytes(std::move(device.code));
  return unit;
}

}  // namespace cuvee::frontend
