#include "runtime/gradients/host_writes.hpp"

#include "support/error.hpp"

namespace cuvee::runtime {

Digest HostWrites::digest(const Extent& extent) {
  CUVEE_CALL(device_, cudaDeviceSynchronize);
  if (!device_.is_gpu()) return Digest::of({extent.start, extent.size});
  // Reading it in place would move its pages off the GPU.
  copy_.resize(extent.size);
  CUVEE_CALL(device_, cudaMemcpy, copy_.data(), extent.start, extent.size, cudaMemcpyDefault);
  return Digest::of(copy_);
}

void HostWrites::accept(const Extent& extent) {
  cudaPointerAttributes attributes{};
  CUVEE_CALL(device_, cudaPointerGetAttributes, &attributes, extent.start);
  digests_[extent.start] =
      attributes.type == cudaMemoryTypeManaged ? std::optional(digest(extent)) : std::nullopt;
}

void HostWrites::check(const Extent& extent) {
  const auto known = digests_.find(extent.start);
  if (known == digests_.end()) return accept(extent);
  if (!known->second || known->second == digest(extent)) return;
  fail(
      "the host wrote to managed memory that the tape uses, which a tape cannot follow. Write it "
      "before record() or after backward(), or with a kernel, cudaMemcpy or cudaMemset");
}

}  // namespace cuvee::runtime
