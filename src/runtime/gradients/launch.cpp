#include "runtime/gradients/launch.hpp"

#include <llvm/ADT/IntEqClasses.h>

#include "autodiff/differentiate.hpp"
#include "autodiff/helper_kernels.hpp"
#include "runtime/specialisation.hpp"
#include "support/error.hpp"

namespace cuvee::runtime {
namespace {

using autodiff::Mode;
using autodiff::Real;
namespace extra = autodiff::extra;

constexpr uint64_t usual_scratch_on_gpu = uint64_t{48} << 20;
constexpr uint64_t usual_scratch_on_cpu = uint64_t{8} << 20;
/// Very long loops get more, so that enough threads still run at once.
constexpr uint64_t most_scratch = uint64_t{1} << 30;
constexpr uint64_t least_threads_on_gpu = 32768;
constexpr uint64_t most_bytes_of_copies = uint64_t{48} << 20;
constexpr uint64_t usual_shared_limit = uint64_t{48} << 10;

std::vector<void*> addresses_of(const std::vector<std::string>& arguments) {
  std::vector<void*> addresses;
  addresses.reserve(arguments.size());
  for (const std::string& argument : arguments)
    addresses.push_back(const_cast<char*>(argument.data()));
  return addresses;
}

uint64_t volume(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

}  // namespace

Launch::Launch(Kernel& kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
               cudaStream_t stream)
    : kernel(&kernel), grid(grid), block(block), shared(shared), stream(stream) {
  for (const auto& [index, parameter] :
       llvm::enumerate(kernel.derivatives().signature().parameters)) {
    this->arguments.emplace_back(static_cast<const char*>(arguments[index]), parameter.size);
  }
}

char* Launch::address_of(const autodiff::Root& root, Context& context) const {
  return root.variable.empty() ? read_as<char*>(arguments[root.parameter], root.offset)
                               : context.variables.storage(root.variable).address;
}

void Launch::run(Context& context) const {
  std::vector<void*> addresses = addresses_of(arguments);
  CUVEE_CALL(context.device, cudaLaunchKernel,
             kernel->for_launch(grid, block, addresses.data(), stream), grid, block,
             addresses.data(), shared, stream);
}

/// One launch of a derivative.
class Launcher::Run {
 public:
  Run(Launcher& launcher, const Launch& launch, const Pairing& pairing, Mode mode)
      : launcher_(launcher),
        context_(launcher.context_),
        device_(context_.device),
        launch_(launch),
        pairing_(pairing),
        derivatives_(launch.kernel->derivatives()),
        roots_(derivatives_.interface().roots),
        request_(make_request(mode)),
        generated_(derivatives_.for_launch(request_)),
        plan_(generated_.plan),
        words_(autodiff::extra_word_count(roots_.size())),
        workspace_(launcher.workspaces_[device_.current()]) {}

  void run() {
    std::ranges::copy(
        std::array<uint64_t, 5>{launch_.grid.x, launch_.grid.y, launch_.grid.z, 0, launch_.shared},
        words_.begin());
    words_[extra::table] = std::bit_cast<uint64_t>(pairing_.table);
    words_[extra::table_rows] = pairing_.table_rows;
    for (size_t root = 0; root < roots_.size(); ++root)
      word(root, extra::root_shadow) = std::bit_cast<uint64_t>(pairing_.shadows[root].address);
    place_copies();
    save_rewritten();
    plan_.extents.empty() ? start(*generated_.kernel, launch_.grid) : run_in_pieces();
    restore_rewritten();
    for (size_t root = 0; root < roots_.size(); ++root) {
      if (plan_.roots[root].privatised == Real::none) continue;
      const Extent whole = context_.extent_of(pairing_.shadows[root].address);
      char* copies = std::bit_cast<char*>(word(root, extra::root_copies)) -
                     (pairing_.shadows[root].address - whole.start);
      launcher_.gather(plan_.roots[root].privatised, whole.start, copies, whole.size,
                       word(root, extra::root_copy_stride), workers() - 1, launch_.stream);
    }
  }

 private:
  uint64_t& word(size_t root, size_t which) {
    return words_[extra::count + root * extra::per_root + which];
  }

  uint64_t workers() const {
    int count = 0;
    CUVEE_CALL(device_, cudaDeviceGetAttribute, &count, cudaDevAttrMultiProcessorCount,
               device_.current());
    return count;
  }

  /// Memory that we did not allocate may overlap any other such.
  llvm::IntEqClasses find_overlaps() const {
    llvm::IntEqClasses classes(roots_.size());
    std::map<const char*, unsigned> users;
    for (const auto& [index, root] : llvm::enumerate(roots_)) {
      for (const char* address :
           {launch_.address_of(root, context_), pairing_.shadows[index].address}) {
        if (!address || !(root.read || root.written)) continue;
        const Extent extent = context_.extent_of(address);
        classes.join(index, users.try_emplace(extent.start, index).first->second);
        // It may be the end of the allocation before.
        if (!context_.allocations.has_end_pointers) continue;
        const Extent before =
            address == extent.start || !extent.start ? context_.extent_of(address - 1) : Extent{};
        if (before.start) classes.join(index, users.try_emplace(before.start, index).first->second);
      }
    }
    return classes;
  }

  autodiff::Request make_request(Mode mode) const {
    autodiff::Request request = {
        .mode = mode, .for_gpu = device_.is_gpu(), .has_table = pairing_.table != nullptr};
    request.facts = facts_of_launch(derivatives_.signature(), launch_.block,
                                    addresses_of(launch_.arguments).data(), context_.allocations,
                                    device_.is_gpu());
    request.facts.isolated = 0;
    request.grid = {launch_.grid.x, launch_.grid.y, launch_.grid.z};
    if (!request.facts.knows_block() || volume(launch_.grid) == 0)
      fail("this is not a valid launch shape");
    for (const auto& [index, twin] : llvm::enumerate(pairing_.twins))
      request.paired += twin.empty() ? '0' : pairing_.by_fields.contains(index) ? '2' : '1';
    const llvm::IntEqClasses overlaps = find_overlaps();
    const bool has_workers = !device_.is_gpu() && mode == Mode::backward && workers() > 1;
    uint64_t room = most_bytes_of_copies;
    for (const auto& [index, shadow] : llvm::enumerate(pairing_.shadows)) {
      const uint64_t copies =
          has_workers ? context_.extent_of(shadow.address).size * (workers() - 1) : 0;
      const bool may_privatise = copies != 0 && copies <= room && !roots_[index].written;
      room -= may_privatise ? copies : 0;
      request.roots.push_back(
          {shadow.address != nullptr, overlaps.findLeader(index), may_privatise, shadow.layout,
           device_.is_gpu() && std::bit_cast<uintptr_t>(shadow.address) % 16 == 0});
    }
    return request;
  }

  /// Returns whether the buffer is new.
  bool reserve(std::unique_ptr<Buffer>& buffer, uint64_t size) {
    const bool grows = !buffer || buffer->size() < size;
    if (std::exchange(workspace_.stream, launch_.stream) != launch_.stream || (grows && buffer))
      CUVEE_CALL(device_, cudaDeviceSynchronize);
    if (!grows) return false;
    buffer.reset();
    buffer = std::make_unique<Buffer>(device_, size, launch_.stream);
    buffer->leave_stream();
    return true;
  }

  void place_copies() {
    uint64_t total = 0;
    std::vector<size_t> privatised;
    for (size_t root = 0; root < roots_.size(); ++root) {
      if (plan_.roots[root].privatised == Real::none) continue;
      privatised.push_back(root);
      const Extent whole = context_.extent_of(pairing_.shadows[root].address);
      word(root, extra::root_copies) = total + (pairing_.shadows[root].address - whole.start);
      word(root, extra::root_copy_stride) = llvm::alignTo(whole.size, 256);
      total += word(root, extra::root_copy_stride) * (workers() - 1);
    }
    if (total != 0 && reserve(workspace_.copies, total)) workspace_.copies->zero(launch_.stream);
    for (const size_t root : privatised)
      word(root, extra::root_copies) += std::bit_cast<uint64_t>(workspace_.copies->data());
  }

  void save_rewritten() {
    std::vector<Extent> extents =
        plan_.roots.back().rewritten ? context_.allocations.all() : std::vector<Extent>();
    for (const auto& [index, root] : llvm::enumerate(roots_)) {
      const char* address =
          plan_.roots[index].rewritten ? launch_.address_of(root, context_) : nullptr;
      if (!address) continue;
      if (!extents.emplace_back(context_.extent_of(address)).start) {
        fail(
            "the kernel reads back what it writes through parameter {}, so that memory must come "
            "from cudaMalloc, for us to know its size",
            root.parameter + 1);
      }
    }
    // Shadows are meant to change, and may share an allocation with what is put back.
    for (const auto& [index, shadow] : llvm::enumerate(pairing_.shadows)) {
      const char* start = context_.extent_of(shadow.address).start;
      if (start &&
          llvm::is_contained(llvm::map_range(extents, std::mem_fn(&Extent::start)), start)) {
        fail(
            "the kernel reads back what it writes, and the shadow of parameter {} may be in the "
            "same allocation; allocate it apart",
            roots_[index].parameter + 1);
      }
    }
    for (const Extent& extent : extents) {
      const auto [saved, is_new] =
          saved_.try_emplace(extent.start, device_, extent.size, launch_.stream);
      if (is_new) saved->second.copy_from(extent.start, launch_.stream);
    }
  }

  void restore_rewritten() const {
    for (const auto& [start, saved] : saved_) saved.copy_to(start, launch_.stream);
  }

  void start(Kernel& kernel, dim3 grid) {
    const auto& parameters = kernel.prepared().signature.parameters;
    std::vector<std::string> arguments = launch_.arguments;
    for (const std::string& twin : pairing_.twins) {
      const size_t size = parameters[arguments.size()].size;
      arguments.emplace_back(twin).resize(size);
    }
    std::vector<void*> addresses = addresses_of(arguments);
    addresses.push_back(words_.data());
    uint64_t shared = launch_.shared;
    if (plan_.more_shared_bytes || plan_.doubles_shared)
      shared = llvm::alignTo(shared, autodiff::shared_alignment) * (1 + plan_.doubles_shared) +
               plan_.more_shared_bytes;
    const kernel::Facts facts = {.block = request_.facts.block,
                                 .whole_rows = request_.facts.whole_rows,
                                 .small_memory = request_.facts.small_memory};
    const void* handle = kernel.for_facts(facts, launch_.stream);
    const uint64_t all_shared = shared + kernel.prepared().signature.static_shared_bytes;
    if (all_shared > usual_shared_limit &&
        CUVEE_RUNTIME_FUNCTION(device_, cudaFuncSetAttribute)(
            handle, cudaFuncAttributeMaxDynamicSharedMemorySize, int(shared)) != cudaSuccess) {
      CUVEE_RUNTIME_FUNCTION(device_, cudaGetLastError)();
      fail("the derivative needs {} bytes of shared memory in a block, which this device lacks",
           all_shared);
    }
    CUVEE_CALL(device_, cudaLaunchKernel, handle, grid, launch_.block, addresses.data(), shared,
               launch_.stream);
  }

  std::vector<uint32_t> measure() {
    std::vector<uint32_t> iterations(plan_.extents.size());
    if (!generated_.measuring) return iterations;
    const Buffer results(device_, iterations.size() * sizeof(uint32_t), launch_.stream);
    results.zero(launch_.stream);
    words_[extra::scratch] = std::bit_cast<uint64_t>(results.data());
    start(*generated_.measuring, launch_.grid);
    restore_rewritten();
    results.copy_to(iterations.data(), launch_.stream);
    CUVEE_CALL(device_, cudaStreamSynchronize, launch_.stream);
    return iterations;
  }

  void run_in_pieces() {
    uint64_t words = 0;
    for (const auto& [index, extent, measured] : llvm::enumerate(plan_.extents, measure())) {
      word(roots_.size(), index) = words;
      words += extent.words * std::max<uint64_t>({extent.iterations, measured, 1});
    }
    const uint64_t per_block = words * 4 * volume(launch_.block);
    const uint64_t usual = device_.is_gpu() ? usual_scratch_on_gpu : usual_scratch_on_cpu;
    const uint64_t to_keep_busy =
        device_.is_gpu() ? words * 4 * least_threads_on_gpu : per_block * workers() * 2;
    const uint64_t blocks = volume(launch_.grid);
    const uint64_t pieces = llvm::divideCeil(
        blocks, std::max<uint64_t>(std::clamp(to_keep_busy, usual, most_scratch) / per_block, 1));
    const uint64_t piece = llvm::divideCeil(blocks, pieces);
    std::optional<Buffer> large;
    if (piece * per_block > usual_scratch_on_gpu) {
      large.emplace(device_, piece * per_block, launch_.stream);
    } else {
      reserve(workspace_.scratch, piece * per_block);
    }
    words_[extra::scratch] =
        std::bit_cast<uint64_t>(large ? large->data() : workspace_.scratch->data());
    words_[extra::scratch_words] = words;
    for (uint64_t first = 0; first < blocks; first += piece) {
      words_[extra::first_block] = first;
      start(*generated_.kernel, dim3(std::min(piece, blocks - first)));
    }
  }

  Launcher& launcher_;
  Context& context_;
  Device& device_;
  const Launch& launch_;
  const Pairing& pairing_;
  Derivatives& derivatives_;
  const std::vector<autodiff::Root>& roots_;
  const autodiff::Request request_;
  Derivatives::Generated& generated_;
  const autodiff::Plan& plan_;
  std::vector<uint64_t> words_;
  Workspace& workspace_;
  std::map<char*, Buffer> saved_;
};

void Launcher::run(const Launch& launch, const Pairing& pairing, Mode mode) {
  Run(*this, launch, pairing, mode).run();
}

void Launcher::gather(Real real, char* sum, char* parts, uint64_t size, uint64_t stride,
                      uint64_t count, cudaStream_t stream) {
  std::unique_ptr<Kernel>& kernel = gatherers_[real];
  if (!kernel)
    kernel = std::make_unique<Kernel>(context_, autodiff::helper_name,
                                      Bytes(autodiff::make_gathering_kernel(real)));
  size /= autodiff::size_of(real);
  if (size == 0) return;
  std::array<void*, 5> arguments = {static_cast<void*>(&sum), static_cast<void*>(&parts), &size,
                                    &stride, &count};
  CUVEE_CALL(
      context_.device, cudaLaunchKernel,
      kernel->for_facts({.block = {autodiff::gathering_block, 1, 1}, .whole_rows = 1}, stream),
      dim3(llvm::divideCeil(size, autodiff::gathering_block)), dim3(autodiff::gathering_block),
      arguments.data(), 0, stream);
}

void Launcher::read_texels(uint64_t texture, const textures::Layout& layout, char* dense,
                           cudaStream_t stream) {
  auto [width, height, depth] = layout.extent;
  const unsigned axes = depth == 0 ? 2 : 3;
  const unsigned channels = layout.texel_bytes() / sizeof(float);
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Kernel>& kernel = texel_readers_[{axes, channels}];
  if (!kernel)
    kernel = std::make_unique<Kernel>(context_, autodiff::helper_name,
                                      Bytes(autodiff::make_texel_reader(axes, channels)));
  std::array<void*, 4> arguments = {static_cast<void*>(&dense), &texture, &width, &height};
  CUVEE_CALL(
      context_.device, cudaLaunchKernel, kernel->for_facts({.block = {32, 8, 1}}, stream),
      dim3(llvm::divideCeil(width, 32), llvm::divideCeil(height, 8), std::max<size_t>(depth, 1)),
      dim3(32, 8), arguments.data(), 0, stream);
}

void Launcher::reset() {
  const std::scoped_lock lock(mutex);
  CUVEE_RUNTIME_FUNCTION(context_.device, cudaDeviceSynchronize)();
  workspaces_.erase(context_.device.current());
  gatherers_.clear();
  texel_readers_.clear();
}

}  // namespace cuvee::runtime
