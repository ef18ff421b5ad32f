// The wording of what the checker finds in kernels.
#include <driver_types.h>

#include "device/cpu/check/checker.hpp"
#include "device/cpu/faults.hpp"
#include "kernel/library.hpp"
#include "support/error.hpp"

namespace cuvee::cpu::check {
namespace {

std::string coordinates(uint64_t rank, const std::array<uint32_t, 3>& size) {
  return std::format("({}, {}, {})", rank % size[0], rank / size[0] % size[1],
                     rank / size[0] / size[1]);
}

std::string describe(const Site& site, size_t size) {
  constexpr std::array actions = {"read", "write", "atomic update"};
  const char* action = actions[size_t(site.action)];
  return size == 0 ? action : std::format("{} of {} byte{}", action, size, size == 1 ? "" : "s");
}

const char* space_of(const Area& area) { return area.variable ? "shared" : "global"; }

/// Without the function that it is declared in.
std::string short_name(const std::string& symbol) {
  const std::string name = kernel::display_name(symbol);
  const size_t scope = name.rfind("::");
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

}  // namespace

std::string Checker::locate(const Site& site, const Area& area, const char* address) const {
  const std::vector<std::string>& names = launch_->description.names;
  if (!area.variable) return area.region->locate(address, short_name(names[site.name]));
  return std::format(
      "the address is {} the {}shared variable '{}' of {} bytes",
      position_in(address - area.start, area.size), area.variable->is_dynamic ? "dynamic " : "",
      short_name(names[site.name != 0 ? site.name : area.variable->name]), area.size);
}

std::string Checker::compose(const Site& site, uint32_t thread, std::string_view what,
                             std::string_view details) const {
  const auto [x, y, z] = state_->block_index;
  return std::format("{}: error: {}\n  in the kernel '{}', block ({}, {}, {}), thread {}\n  {}\n",
                     site.line == 0 ? "cuvee" : launch_->description.lines[site.line], what,
                     kernel::display_name(launch_->symbol), x, y, z,
                     coordinates(thread, state_->block_size), details);
}

void Checker::report(std::string text, int status) {
  {
    const std::scoped_lock lock(launch_->mutex);
    if (launch_->report.empty()) launch_->report = std::move(text);
  }
  abandon({cudaError_t(status)});
}

void Checker::report_stray(const Site& site, uint32_t thread, char* address, size_t size,
                           const Area* near) {
  report_any_uninitialised();  // Which may be where the address came from.
  Area pointed_to;
  if (const std::shared_ptr<Region> region = near ? nullptr : launch_->region_of(site)) {
    pointed_to.region = region;
    near = &pointed_to;
  }
  std::string what = "out-of-bounds " + describe(site, size);
  std::string details = std::format(
      "the address {} is in no allocation that the device can reach; it may be host memory",
      static_cast<void*>(address));
  if (near) {
    what += std::format(" of {} memory", space_of(*near));
    if (near->region && near->region->freed) what = "use after free by a " + describe(site, size);
    details = locate(site, *near, address);
  }
  report(compose(site, thread, what, details), cudaErrorIllegalAddress);
}

void Checker::report_misaligned(const Site& site, uint32_t thread, const Area& area, char* address,
                                size_t size) {
  const bool is_known = area.region || area.variable;
  report(compose(site, thread,
                 std::format("misaligned {} of {} memory, which needs a multiple of {}",
                             describe(site, std::max<size_t>(size, site.alignment)),
                             is_known ? space_of(area) : "local", site.alignment),
                 is_known ? locate(site, area, address)
                          : std::format("the address is {}", static_cast<void*>(address))),
         cudaErrorMisalignedAddress);
}

void Checker::note_uninitialised(const Site& site, uint32_t thread, const Area& area, char* address,
                                 size_t size) {
  if (site.is_in_place) holds_garbage_[thread] = true;
  std::string& text = site.is_in_place ? garbage_source_ : uninitialised_;
  if (text.empty() && area.variable) text = garbage_source_;
  if (!text.empty()) return;
  text = compose(site, thread,
                 std::format("{} of uninitialised {} memory", describe(site, size), space_of(area)),
                 locate(site, area, address));
}

void Checker::report_any_uninitialised() {
  if (!uninitialised_.empty()) report(std::exchange(uninitialised_, {}), cudaErrorLaunchFailure);
}

void Checker::report_race(const Site& site, uint32_t thread, const Area& area, char* address,
                          size_t size, Stamp other, bool other_writes) {
  const uint64_t block = (other >> stamp::block_shift) - launch_->serials.first;
  const char* action = !other_writes              ? "a read"
                       : other & stamp::is_atomic ? "an atomic update"
                                                  : "a write";
  report(compose(site, thread,
                 std::format("race in {} memory on a {}", space_of(area), describe(site, size)),
                 std::format("nothing orders it against {} at {} by block {}, thread {}\n  {}",
                             action, launch_->description.lines[stamp::line_of(other)],
                             coordinates(block, state_->grid_size),
                             coordinates(stamp::thread_of(other), state_->block_size),
                             locate(site, area, address))),
         cudaErrorLaunchFailure);
}

void Checker::report_local(const Site& site, uint32_t thread, int64_t offset, bool stray) {
  const bool inside = offset >= 0 && offset + site.size <= site.object && site.size > 0;
  const std::string name = short_name(launch_->description.names[site.name]);
  const std::string what =
      stray ? std::format("{} {} of local memory", inside ? "misaligned" : "out-of-bounds",
                          describe(site, site.size))
            : describe(site, site.size) + " of uninitialised local memory";
  const std::string details = std::format(
      "the address is {} {} of {} bytes", position_in(offset, site.object),
      name.empty() ? "a local variable" : std::format("the table '{}'", name), site.object);
  report(compose(site, thread, what, details),
         stray ? cudaErrorIllegalAddress : cudaErrorLaunchFailure);
}

void Checker::report_barrier(const Site& site, uint32_t thread, uint32_t absent,
                             const Site* elsewhere) {
  const std::string instead =
      elsewhere ? "comes to the one at " + launch_->description.lines[elsewhere->line] + " instead"
                : "goes past it";
  report(compose(site, thread, "divergent barrier",
                 std::format("thread {} {}", coordinates(absent, state_->block_size), instead)),
         cudaErrorLaunchFailure);
}

}  // namespace cuvee::cpu::check
