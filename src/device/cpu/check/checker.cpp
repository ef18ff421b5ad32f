// An access is first tried for all lanes at once, against the area that its site last touched. Only
// where that leaves a doubt are the lanes taken one by one, and only that way leads to a report.
#include "device/cpu/check/checker.hpp"

#include <bit>

#include "device/cpu/faults.hpp"
#include "device/cpu/fibers.hpp"
#include "support/loader.hpp"

namespace cuvee::cpu::check {
namespace {

constexpr unsigned coarsest_shift = 3;
constexpr size_t most_areas = 4096;

unsigned shift_of(const Site& site) {
  return std::countr_zero(site.size | site.alignment | 1U << coarsest_shift);
}

void lower_to(std::optional<unsigned>& shift, unsigned other) {
  shift = std::min(shift.value_or(other), other);
}

/// How much of an area a site may touch with nothing to check or record.
size_t carefree_bytes(const Site& site, const Area& area) {
  if (site.may_race && area.accesses) return 0;
  return site.action == Action::read && !site.needs_initialised ? area.size
                                                                : area.initialised_prefix;
}

}  // namespace

void Area::find_initialised_prefix() {
  if (initialised_prefix == size) return;
  const void* gap = std::memchr(initialised + initialised_prefix, 0, size - initialised_prefix);
  initialised_prefix = gap ? static_cast<const uint8_t*>(gap) - initialised : size;
}

LaunchCheck::LaunchCheck(const Description& description, std::string symbol,
                         std::string_view arguments, uint64_t blocks)
    : description(description), symbol(std::move(symbol)), serials(blocks), arguments_(arguments) {
  for (const Site& site : description.sites) {
    const bool writes = site.action == Action::write || site.action == Action::atomic;
    if (!writes || site.origin == Origin::shared || site.origin == Origin::local) continue;
    const std::shared_ptr<Region> region = region_of(site);
    if (!region) {
      lower_to(shift_elsewhere_, shift_of(site));
      continue;
    }
    unsigned& shift = shifts_.try_emplace(region.get(), coarsest_shift).first->second;
    shift = std::min(shift, shift_of(site));
  }
}

std::shared_ptr<Region> LaunchCheck::region_of(const Site& site) const {
  if (site.origin != Origin::argument) return nullptr;
  const void* pointer = nullptr;
  std::memcpy(static_cast<void*>(&pointer), &arguments_[site.object], sizeof pointer);
  return find_region(pointer);
}

std::optional<unsigned> LaunchCheck::cell_shift(const Region& region) const {
  std::optional<unsigned> shift = shift_elsewhere_;
  if (const auto found = shifts_.find(&region); found != shifts_.end())
    lower_to(shift, found->second);
  return shift;
}

void Checker::begin_launch(LaunchCheck& launch, const BlockState& state, char* shared,
                           std::array<std::span<char>, 2> own) {
  end_launch();
  launch_ = &launch;
  state_ = &state;
  shared_ = shared;
  own_ = own;
  threads_ = state.block_size[0] * state.block_size[1] * state.block_size[2];
  const Description& description = launch.description;
  sites_ = description.sites.data();
  last_areas_.assign(description.sites.size(), &nowhere_);
  std::fill_n(operands_.windows, std::min<size_t>(last_areas_.size(), most_windows), Window{});
  if (!shared_accesses_ || shared_accesses_->era != launch.serials.era)
    shared_accesses_ = std::make_shared<Accesses>(shared_window_bytes, launch.serials.era);
  for (const auto& [index, variable] : llvm::enumerate(description.shared)) {
    std::optional<unsigned> shift;
    for (const Site& site : description.sites) {
      if ((site.action == Action::write || site.action == Action::atomic) &&
          (site.origin == Origin::unknown ||
           (site.origin == Origin::shared && site.object == index))) {
        lower_to(shift, shift_of(site));
      }
    }
    const uint32_t size = variable.is_dynamic ? state.dynamic_shared_bytes : variable.size;
    shared_areas_.push_back({.start = shared + variable.offset,
                             .size = variable.offset == 0 ? 0 : size,  // It was optimised away.
                             .initialised = &shared_initialised_[variable.offset],
                             .accesses = shared_accesses_,
                             .first_cell = variable.offset,
                             .shift = shift.value_or(coarsest_shift),
                             .variable = &variable,
                             .may_be_vouched_for = variable.repeats});
  }
}

void Checker::end_launch() {
  areas_.clear();
  shared_areas_.clear();
  uninitialised_.clear();
}

void Checker::begin_block(uint64_t block) {
  order_.begin(launch_->serials, block, threads_);
  close_shared_windows();
  holds_garbage_.reset();
  garbage_source_.clear();
  filling_ = missed_ = {};
  waiting_ = returned_ = absent_ = {};
  for (Area& area : shared_areas_) {
    if (!area.accesses) continue;
    std::memset(area.initialised, 0, area.size);
    area.initialised_prefix = 0;
    if (block < launch_->serials.count) continue;
    // Its number has been used before.
    for (Stamp* cells : {area.accesses->writes.get(), area.accesses->reads.get(),
                         area.accesses->other_reads.get()}) {
      std::fill_n(cells + area.first_cell, (area.size >> area.shift) + 1, 0);
    }
  }
}

Area& Checker::area_of(const std::shared_ptr<Region>& region) {
  if (const auto known = areas_.find(region.get()); known != areas_.end()) return known->second;
  if (areas_.size() > most_areas) {
    areas_.clear();
    llvm::fill(last_areas_, &nowhere_);
  }
  Area& area = areas_[region.get()];
  area = {.start = region->start,
          .size = region->size,
          .initialised = region->initialised.get(),
          .region = region};
  if (region->freed) return area;
  DeviceWork::open(region);
  const std::scoped_lock lock(region->mutex);
  area.initialised_prefix = region->initialised_prefix;
  area.find_initialised_prefix();
  region->initialised_prefix = area.initialised_prefix;
  if (const std::optional<unsigned> shift = launch_->cell_shift(*region)) {
    std::shared_ptr<Accesses>& accesses = region->accesses[*shift];
    if (!accesses || accesses->era != launch_->serials.era)
      accesses = std::make_shared<Accesses>((area.size >> *shift) + 1, launch_->serials.era);
    area.accesses = accesses;
    area.shift = *shift;
  }
  return area;
}

Area& Checker::find_area(uint32_t number, uint32_t thread, char* address, size_t size) {
  const Site& site = sites_[number];
  const auto unchecked = [&]() -> Area& {
    return unchecked_ = {.start = address, .size = size, .initialised_prefix = size};
  };
  Area* area = nullptr;
  if (site.origin == Origin::shared) {
    area = &shared_areas_[site.object];
  } else if (size_t(address - shared_) < shared_window_bytes) {
    if (size_t(address - shared_) < reserved_shared_bytes) return unchecked();
    for (Area& other : shared_areas_) {
      if (other.start <= address && (!area || other.start > area->start)) area = &other;
    }
  } else if (const std::shared_ptr<Region> region = find_region(address)) {
    area = &area_of(region);
  } else if (site.origin == Origin::unknown) {
    const auto is_in = [&](std::span<char> memory) {
      return size_t(address - memory.data()) < memory.size();
    };
    const auto [high, low] = state_->workspace;
    const std::span workspace(std::bit_cast<char*>(uint64_t{high} << 32 | low), high ? 8 : 0);
    if (is_in(own_[0]) || is_in(own_[1]) || is_in(workspace) || is_in(kernel_stack()) ||
        is_in(fiber_stack()) || is_loaded_constant(address)) {
      return unchecked();
    }
  }
  if (!area || !area->holds(address, size) || (area->region && area->region->freed))
    report_stray(site, thread, address, size, area);
  // Memory of the heap may be freed at any time, and so is looked up each time.
  if (!area->region || area->region->kind != Region::Kind::heap) last_areas_[number] = area;
  return *area;
}

const char* Checker::value_of(const Site& site, unsigned lane) const {
  return site.action == Action::write ? &operands_.values[size_t{lane} * site.size] : nullptr;
}

/// Workers share stamps with no lock. Each is one word, so at worst the last of two is kept.
[[clang::no_sanitize("thread")]] void Checker::find_races(const Site& site, Area& area,
                                                          uint32_t thread, char* address,
                                                          size_t size, const char* value) {
  const Horizon horizon = order_.horizon(thread, area.variable != nullptr);
  const Stamp own =
      order_.stamp_of(thread, site.line) | (site.action == Action::atomic ? stamp::is_atomic : 0);
  const auto races = [&](Stamp earlier) {
    return horizon.may_overlap(earlier, own) && !(earlier & own & stamp::is_atomic) &&
           !order_.is_ordered(earlier, own);
  };
  const size_t offset = address - area.start;
  const size_t first = area.first_cell + (offset >> area.shift);
  const size_t last = area.first_cell + ((offset + size - 1) >> area.shift);
  Accesses& cells = *area.accesses;
  if (site.action == Action::read) {
    for (size_t cell = first; cell <= last; ++cell) {
      const Stamp write = cells.writes[cell];
      if (races(write) && !(write & stamp::is_agreed))
        report_race(site, thread, area, address, size, write, true);
      (horizon.may_overlap(cells.reads[cell], own) ? cells.other_reads : cells.reads)[cell] = own;
    }
    return;
  }
  Stamp agreed = 0;
  for (size_t cell = first; cell <= last && !agreed; ++cell) {
    const std::array earlier = {cells.writes[cell], cells.reads[cell], cells.other_reads[cell]};
    const auto* other = llvm::find_if(earlier, races);
    if (other == earlier.end()) continue;
    if (!value || std::memcmp(address, value, size) != 0)
      report_race(site, thread, area, address, size, *other,
                  other == earlier.begin() || (*other & stamp::was_write));
    agreed = stamp::is_agreed;
    area.may_be_vouched_for = false;  // In another block the values may differ.
  }
  // Other threads' atomics must still find a plain write, which to them is as good as a read.
  if (const Stamp write = cells.writes[first];
      (own & ~write & stamp::is_atomic) && (write ^ own) >> stamp::thread_shift == 0)
    cells.other_reads[first] = write | stamp::was_write;
  // The value must be there by the time that another thread finds this write.
  if (value) std::memmove(address, value, size);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::fill(&cells.writes[first], &cells.writes[last + 1], own | agreed);
}

void Checker::access(uint32_t number, uint32_t thread, char* address, size_t size,
                     const char* value) {
  const Site& site = sites_[number];
  Area& area = last_areas_[number]->holds(address, size) ? *last_areas_[number]
                                                         : find_area(number, thread, address, size);
  if ((std::bit_cast<uintptr_t>(address) & (site.alignment - 1)) != 0)
    report_misaligned(site, thread, area, address, size);
  if (site.may_race && area.accesses) find_races(site, area, thread, address, size, value);
  const size_t offset = address - area.start;
  if (site.is_in_place && site.action == Action::write && holds_garbage_[thread]) {
    if (!area.accesses) return;
    std::memset(area.initialised + offset, 0, size);
    area.initialised_prefix = std::min(area.initialised_prefix, offset);
    return close_shared_windows();
  }
  if (offset + size <= area.initialised_prefix) return;
  uint8_t* written = area.initialised + offset;
  if (site.needs_initialised && offset >= area.initialised_prefix &&
      std::none_of(written, written + size, std::identity())) {
    area.may_be_vouched_for = false;
    note_uninitialised(site, thread, area, address, size);
  }
  if (site.action != Action::read) std::memset(written, 1, size);
}

/// Consecutive threads at consecutive places in the area. Returns false if there is any doubt.
bool Checker::sweep(const Site& site, Area& area, uint32_t thread, char* address, uint32_t count,
                    const char* values) {
  const size_t offset = address - area.start;
  const size_t bytes = size_t{count} * site.size;
  const bool is_known = offset + bytes <= area.initialised_prefix;
  if (site.is_in_place && !garbage_source_.empty()) return false;
  if (site.needs_initialised && !is_known && std::memchr(area.initialised + offset, 0, bytes))
    return false;
  if (site.may_race && area.accesses) {
    if (site.size != 1U << area.shift || site.action == Action::atomic ||
        (offset & (site.size - 1)) != 0) {
      return false;
    }
    const Horizon horizon = order_.horizon(thread, area.variable != nullptr);
    const Stamp own = order_.stamp_of(thread, site.line);
    const size_t cell = area.first_cell + (offset >> area.shift);
    const bool is_clear =
        values ? sweep_writes(horizon, own, count, *area.accesses, cell, address, values, bytes)
               : sweep_reads(horizon, own, count, *area.accesses, cell);
    if (!is_clear) return false;
  }
  if (site.action != Action::read && !is_known) std::memset(area.initialised + offset, 1, bytes);
  return true;
}

void Checker::close_shared_windows() {
  for (const uint32_t site : shared_windows_) operands_.windows[site] = {};
  shared_windows_.clear();
}

void Checker::open_window(uint32_t number) {
  const Site& site = sites_[number];
  const Area& area = *last_areas_[number];
  const size_t carefree = carefree_bytes(site, area);
  if (number >= most_windows || carefree < site.size) return;
  operands_.windows[number] = {std::bit_cast<uint64_t>(area.start), carefree - site.size + 1,
                               site.alignment - 1U};
  if (area.variable && area.accesses && !llvm::is_contained(shared_windows_, number))
    shared_windows_.push_back(number);
}

void Checker::strided(uint32_t number, Threads threads, char* base, int64_t stride) {
  const Site& site = sites_[number];
  Area& area = *last_areas_[number];
  const unsigned low = std::countr_zero(threads.mask);
  const unsigned high = std::bit_width(threads.mask) - 1;
  char* start = base + stride * (stride < 0 ? high : low);
  const size_t bytes = std::abs(stride) * (high - low) + site.size;
  if (area.holds(start, bytes) &&
      ((std::bit_cast<uintptr_t>(start) | stride) & (site.alignment - 1)) == 0) {
    if (start - area.start + bytes <= carefree_bytes(site, area)) return open_window(number);
    if ((stride == site.size || low == high) && llvm::isShiftedMask_32(threads.mask) &&
        sweep(site, area, threads.first + low, start, high - low + 1, value_of(site, low))) {
      return;
    }
  }
  // Two readers of one place stand for all.
  if (stride == 0 && site.action != Action::write) threads.mask = 1U << low | 1U << high;
  for (uint32_t rest = threads.mask; rest != 0; rest &= rest - 1) {
    const unsigned lane = std::countr_zero(rest);
    access(number, threads.first + lane, base + stride * lane, site.size, value_of(site, lane));
  }
}

void Checker::scattered(uint32_t number, Threads threads) {
  const Site& site = sites_[number];
  char* const* addresses = operands_.addresses;
  open_window(number);
  // Lanes mostly turn out to come in runs.
  for (uint32_t rest = threads.mask; rest != 0;) {
    const unsigned first = std::countr_zero(rest);
    const unsigned end = first + std::countr_one(rest >> first);
    unsigned next = first + 1;
    const int64_t stride = next < end ? addresses[next] - addresses[first] : 0;
    if (stride == 0 || stride == site.size) {
      while (next < end && addresses[next] - addresses[next - 1] == stride) ++next;
    }
    const uint32_t run = llvm::maskTrailingOnes<uint32_t>(next - first) << first;
    rest &= ~run;
    if (next == first + 1) {
      access(number, threads.first + first, addresses[first], site.size, value_of(site, first));
    } else {
      strided(number, {threads.first, run}, addresses[first] - stride * first, stride);
    }
  }
}

void* Checker::find_hook(llvm::StringRef name) {
  using Word = uint32_t;
  static const auto& hooks = *new llvm::StringMap<void*>{
      {"strided",
       address_of([](Checker* self, Word site, Word first, Word mask, char* base, int64_t stride) {
         self->strided(site, {first, mask}, base, stride);
       })},
      {"scattered", address_of([](Checker* self, Word site, Word first, Word mask) {
         self->scattered(site, {first, mask});
       })},
      {"range", address_of([](Checker* self, Word site, Word thread, char* address, size_t size,
                              const char* source) {
         if (size > 0) self->access(site, thread, address, size, source);
       })},
      {"outside_local", address_of([](Checker* self, Word site, Word thread, int64_t offset) {
         self->report_local(self->sites_[site], thread, offset, true);
       })},
      {"uninitialised_local", address_of([](Checker* self, Word site, Word thread, int64_t offset) {
         self->report_local(self->sites_[site], thread, offset, false);
       })},
      {"arrive", address_of([](Checker* self, Word site, Word first, Word mask) {
         self->arrive(site, {first, mask});
       })},
      {"depart",
       address_of([](Checker* self, Word, Word first, Word mask) { self->depart({first, mask}); })},
      {"leave",
       address_of([](Checker* self, Word, Word first, Word mask) { self->leave({first, mask}); })},
      {"arrive_in_warp", address_of([](Checker* self, Word, Word first, Word mask) {
         self->order_.arrive_in_warp(first, mask);
       })},
      {"depart_in_warp", address_of([](Checker* self, Word, Word first, Word mask) {
         self->order_.depart_in_warp(first, mask);
       })},
      {"release", address_of([](Checker* self) { self->order_.release(); })},
      {"acquire", address_of([](Checker* self) { self->order_.acquire(); })},
  };
  return name.consume_front(hook::prefix) ? hooks.lookup(name) : nullptr;
}

}  // namespace cuvee::cpu::check
