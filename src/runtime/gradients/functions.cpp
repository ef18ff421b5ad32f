// The functions behind <cuvee/grad.hpp>.
#include "runtime/gradients/check.hpp"
#include "runtime/gradients/texels.hpp"
#include "runtime/runtime.hpp"
#include "support/error.hpp"
#include "support/loader.hpp"
#include "support/per_thread.hpp"

/// Gives a program the text of an error, for its own code to throw.
#define CUVEE_DEFINE(name, ...) functions[#name] = guarded(decltype(&detail::name){}, __VA_ARGS__)

namespace cuvee::runtime {
namespace {

using autodiff::Layout;
using autodiff::Real;
using autodiff::TextureValue;

struct Message {
  std::string text;
};

Gradients& gradients() { return Runtime::current().gradients; }
Context& context() { return Runtime::current().context; }

template <class Implementation, class... Arguments>
void* guarded(const char* (*)(Arguments...), Implementation) {
  return address_of([](Arguments... arguments) -> const char* {
    try {
      const std::scoped_lock lock(gradients().launcher.mutex);
      gradients().tell([](Tape&) {});  // Of any call that they could not see.
      Implementation()(arguments...);
      return nullptr;
    } catch (const std::exception& error) {
      return (per_thread<Message>().text = error.what()).c_str();
    }
  });
}

Kernel& kernel_at(const void* function) {
  Kernel* kernel = Runtime::current().find_kernel(function);
  if (!kernel) fail("only a __global__ function can be differentiated");
  return *kernel;
}

Real real_of_size(size_t size) { return size == sizeof(float) ? Real::single : Real::dual; }

Layout layout_of(const detail::GradientArgument& argument) {
  if (argument.real_size != 0) return {argument.real_size, {{0, real_of_size(argument.real_size)}}};
  return argument.probe ? kernel_at(argument.probe).derivatives().interface().layouts[0] : Layout();
}

/// A twin pairs the pointers in a struct. In one that has none, it has the fields' tangents.
void pair_fields(const Launch& launch, Pairing& pairing, size_t parameter, autodiff::Mode mode) {
  const autodiff::Interface& interface = launch.kernel->derivatives().interface();
  const std::vector<Layout::Field>& fields = interface.layouts[parameter].fields;
  const std::string& twin = pairing.twins[parameter];
  if (twin.empty() || fields.empty()) return;
  const bool has_pointers =
      llvm::any_of(interface.roots,
                   [&](const autodiff::Root& root) {
                     return root.variable.empty() && root.parameter == parameter;
                   }) ||
      llvm::any_of(launch.kernel->derivatives().signature().handles,
                   [&](const kernel::HandlePlace& place) { return place.parameter == parameter; });
  if (mode == autodiff::Mode::backward) {
    if (has_pointers) return;
    fail("parameter {} is a struct of numbers, so backward takes a device address for its adjoint",
         parameter + 1);
  }
  if (!has_pointers) return void(pairing.by_fields.insert(parameter));
  for (const auto& [offset, real] : fields) {
    const std::string given = twin.substr(offset, size_of(real));
    if (given == std::string(given.size(), 0) ||
        given == launch.arguments[parameter].substr(offset, given.size()))
      continue;
    fail(
        "the twin of parameter {} pairs its pointers, and cannot give tangents for its floating "
        "fields too; pass those in a parameter of their own",
        parameter + 1);
  }
}

std::pair<Launch, Pairing> read_call(const void* function, const LaunchShape& shape,
                                     const detail::GradientArgument* arguments, Texels& texels,
                                     TextureValue value, autodiff::Mode mode) {
  Kernel& kernel = kernel_at(function);
  const llvm::ArrayRef given(arguments, kernel.derivatives().signature().parameters.size());
  std::vector<void*> values;
  Pairing pairing;
  for (const detail::GradientArgument& argument : given) {
    values.push_back(const_cast<void*>(argument.value));
    pairing.twins.emplace_back(
        argument.twin ? std::string(static_cast<const char*>(argument.twin), argument.twin_size)
                      : "");
  }
  Launch launch(kernel, shape.grid, shape.block, values.data(), shape.shared_bytes, shape.stream);
  for (const auto& [index, argument] : llvm::enumerate(given)) {
    argument.sums_fields ? void(pairing.by_fields.insert(index))
                         : pair_fields(launch, pairing, index, mode);
  }
  texels.expose(launch, pairing.twins, value);
  for (const autodiff::Root& root : launch.kernel->derivatives().interface().roots) {
    Pairing::Shadow& shadow = pairing.shadows.emplace_back();
    if (!root.variable.empty() || pairing.twins[root.parameter].empty() ||
        pairing.by_fields.contains(root.parameter))
      continue;
    // A twin made by copying has the same pointers wherever it is to have no shadow.
    char* address = read_as<char*>(pairing.twins[root.parameter], root.offset);
    if (address != launch.address_of(root, context()))
      shadow = {address, layout_of(root.parameter < given.size()
                                       ? given[root.parameter]
                                       : detail::GradientArgument{.real_size = sizeof(float)})};
  }
  return {std::move(launch), std::move(pairing)};
}

/// Lets tapes save what a derivative is about to overwrite.
void tell_tapes(const Launch& launch, const Pairing& pairing, autodiff::Mode mode) {
  gradients().tell([&](Tape& tape) {
    if (tape.is_recording()) fail("a derivative cannot be taken while a tape records");
    if (mode == autodiff::Mode::tangent) tape.launched(launch);
    for (const Pairing::Shadow& shadow : pairing.shadows)
      tape.filled(shadow.address, 0, 1, launch.stream);
  });
}

Tape& tape_at(void* tape) { return *static_cast<Tape*>(tape); }

}  // namespace

void add_gradient_functions(llvm::StringMap<void*>& functions) {
  CUVEE_DEFINE(cuvee_differentiate, [](auto* function, auto* shape, auto* arguments,
                                       bool is_tangent) {
    Texels texels(context(), gradients().launcher);
    const auto value = context().device.is_gpu() ? TextureValue::hardware : TextureValue::sampler;
    const autodiff::Mode mode = is_tangent ? autodiff::Mode::tangent : autodiff::Mode::backward;
    const auto [launch, pairing] = read_call(function, *shape, arguments, texels, value, mode);
    tell_tapes(launch, pairing, mode);
    gradients().launcher.run(launch, pairing, mode);
    if (is_tangent) texels.write_back();
    gradients().done(cudaSuccess);
  });
  CUVEE_DEFINE(cuvee_check_gradient, [](auto* function, auto* shape, auto* arguments,
                                        GradientCheck* result) {
    // Finite differences of a rounded filter would be noise.
    Texels texels(context(), gradients().launcher);
    const auto [launch, pairing] = read_call(function, *shape, arguments, texels,
                                             TextureValue::ideal, autodiff::Mode::backward);
    *result = check_gradient(context(), gradients().launcher, launch, pairing);
  });
  CUVEE_DEFINE(cuvee_tape_create,
               [](size_t budget, void** tape) { *tape = &gradients().add_tape(budget); });
  CUVEE_DEFINE(cuvee_tape_destroy, [](void* tape) { gradients().remove_tape(tape_at(tape)); });
  CUVEE_DEFINE(cuvee_tape_record,
               [](void* tape, bool on) { on ? tape_at(tape).begin() : tape_at(tape).end(); });
  CUVEE_DEFINE(cuvee_tape_any_recording, [](bool* found) {
    *found = false;
    gradients().tell([&](Tape& tape) { *found |= tape.is_recording(); });
  });
  CUVEE_DEFINE(cuvee_tape_allow_reading,
               [](void* tape, bool on) { tape_at(tape).allows_reading = on; });
  CUVEE_DEFINE(cuvee_tape_backward, [](void* tape, const void* loss, size_t size) {
    tape_at(tape).backward(loss, real_of_size(size));
  });
  CUVEE_DEFINE(cuvee_tape_gradient, [](void* tape, const void* address, void** gradient) {
    *gradient = tape_at(tape).gradient(address);
  });
  CUVEE_DEFINE(cuvee_tape_saved_bytes,
               [](void* tape, size_t* bytes) { *bytes = tape_at(tape).saved_bytes(); });
}

}  // namespace cuvee::runtime
