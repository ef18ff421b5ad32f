#include "frontend/cells/compiler.hpp"

#include "frontend/cells/parser.hpp"
#include "support/activity.hpp"
#include "support/error.hpp"
#include "support/trace.hpp"

namespace cuvee::frontend {

using Status = RewindableProcess::Reply::Status;

CellCompiler::CellCompiler(const Options& options)
    : host_([&](const auto& serve) { serve_cells(Side::cuda_host, options, serve); }),
      device_([&](const auto& serve) { serve_cells(Side::cuda_device, options, serve); }) {}

/// Gets the answer to a request that has been sent.
CompiledCell CellCompiler::await(const RewindableProcess& side, const std::string& request) {
  RewindableProcess::Reply reply = side.receive();
  if (reply.status == Status::behind) {
    for (size_t index = reply.depth; index <= depth(); ++index) {
      side.send(index, index < depth() ? history_[index] : request);
      reply = side.receive();
      if (reply.status != Status::answered) break;
    }
  }
  if (reply.status == Status::answered) return decode_cell(reply.bytes);
  const char* problem = reply.status == Status::stopped
                            ? "error: the compiler was stopped, or crashed, on this cell\n"
                            : "error: an earlier cell no longer compiles: try %restart\n";
  return {.failed = true, .diagnostics = {{"", problem, true}}};
}

CellCompiler::Result CellCompiler::submit(const CellRequest& request) {
  const std::string bytes = encode(request);
  host_.send(depth(), bytes);
  device_.send(depth(), bytes);
  Result result = {await(host_, bytes), await(device_, bytes)};
  result.warnings = merge_diagnostics(result.host.diagnostics, result.device.diagnostics);
  if (!result.host.failed && !result.device.failed) history_.push_back(bytes);
  return result;
}

CellCompiler::Result CellCompiler::compile(const std::string& name, const std::string& text) {
  const Trace trace("compile", name);
  const Activity activity("compiling " + name);
  CellRequest request = {.number = depth(), .name = name, .text = text};
  Result result = submit(request);
  if (result.host.failed_in_old_instances || result.device.failed_in_old_instances) {
    request.update_instances = false;
    result = submit(request);
    result.warnings +=
        "warning: a new template does not compile for all the types that the old one was used "
        "with, so earlier code keeps the old one\n";
  }
  if (result.host.failed || result.device.failed) throw CompileError(result.warnings);
  return result;
}

void CellCompiler::add_include_folder(const std::string& folder) {
  const Result result = submit({.kind = CellRequest::Kind::include_folder, .text = folder});
  if (result.host.failed || result.device.failed) fail("there is no folder '{}'", folder);
}

std::vector<Completion> CellCompiler::complete(const std::string& text, const std::string& word) {
  const std::string bytes =
      encode(CellRequest{CellRequest::Kind::complete, depth(), "input", text, word});
  host_.send(depth(), bytes);
  return await(host_, bytes).completions;
}

void CellCompiler::interrupt() const {
  host_.interrupt();
  device_.interrupt();
}

}  // namespace cuvee::frontend
