#pragma once

#include <set>

#include "autodiff/addresses.hpp"
#include "autodiff/memory.hpp"

namespace cuvee::autodiff {

/// Where memory holds floating values, which a compiler's copies and NVIDIA's 16-bit types hide in
/// integers.
class Floats {
 public:
  /// `layouts` has one for each root, or is empty.
  Floats(llvm::Function& kernel, const Memory& memory, const Addresses& addresses,
         llvm::ArrayRef<Layout> layouts);

  Real real_in(size_t object) const;
  /// Pairs of objects that the kernel copies between.
  const std::set<std::pair<unsigned, unsigned>>& copies() const { return copies_; }

  /// Rewrites the kernel so that floating values are loaded, moved and stored as such.
  void expose();

  /// On the integer loads that may still hold one, or part of one.
  static constexpr const char* suspect_tag = "cuvee.suspect";
  /// On the stores that may overwrite part of one.
  static constexpr const char* fragment_tag = "cuvee.fragment";
  /// On the stores of what is left of a copy once the floating values are taken out.
  static constexpr const char* remainder_tag = "cuvee.remainder";

 private:
  struct Place {
    int64_t stride;
    int64_t offset;
    Real real;
    auto operator<=>(const Place&) const = default;
  };
  struct Piece {
    uint64_t offset;
    Real real;
  };
  struct Found {
    std::vector<Piece> pieces;
    bool has_fragment = false;  // Part of a value, or values that overlap.
  };

  Place place_of(llvm::Instruction& access, uint64_t offset, Real real) const;
  Found look_at(llvm::Instruction& access) const;
  void note(llvm::Instruction& access, uint64_t offset, Real real);
  void note_sources(llvm::Value* bits, uint64_t offset, Real real);
  void note_copy(const llvm::LoadInst& load, const llvm::StoreInst& store);
  void infer_from(llvm::StoreInst& store);

  llvm::Function& kernel_;
  const Memory& memory_;
  const Addresses& addresses_;
  std::vector<std::set<Place>> places_;
  Objects given_;
  Objects guessed_;
  std::set<std::pair<unsigned, unsigned>> copies_;
  bool changed_ = false;
};

/// Turns memcpy and memset into loads and stores of integers, in a loop if they are long.
void expand_memory_calls(llvm::Function& kernel);

}  // namespace cuvee::autodiff
