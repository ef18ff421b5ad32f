#pragma once

#include <llvm/ADT/SmallBitVector.h>
#include <llvm/IR/Instructions.h>

#include <vector>

#include "autodiff/request.hpp"

namespace cuvee::autodiff {

/// A piece of memory that a kernel can reach.
struct Object {
  enum class Kind : uint8_t {
    root,      ///< These come first, in the order of `Interface::roots`.
    indirect,  ///< Whatever pointers found in global memory point to. It follows the roots.
    local,
    shared,
    argument,  ///< A struct passed by value.
    constant,
  };

  Kind kind;
  llvm::Value* base = nullptr;  ///< Null for what only a load can give.

  bool is_global() const { return kind == Kind::root || kind == Kind::indirect; }
};

using Objects = llvm::SmallBitVector;

/// Finds the kernel's roots. Their order depends only on its signature and variables.
std::vector<Root> find_roots(llvm::Function& kernel, size_t parameter_count);

/// What each pointer in a kernel may point into, also where it is held in an integer or in memory.
class Memory {
 public:
  Memory(llvm::Function& kernel, const std::vector<Root>& roots, size_t parameter_count);

  const std::vector<Object>& objects() const { return objects_; }
  size_t indirect() const { return roots_.size(); }
  Objects none() const { return Objects(objects_.size()); }

  /// Empty for a value that is no address.
  Objects targets(const llvm::Value* value) const;
  /// For a load, store or atomic.
  Objects accessed_by(const llvm::Instruction& access) const;
  /// The object that a value is the very start of, or -1.
  int started_by(const llvm::Value* value) const { return starts_.lookup_or(value, -1); }
  bool all_are(const Objects& objects, Object::Kind kind) const;

  /// Tells of an instruction that was added later.
  void set_targets(const llvm::Value* value, Objects objects) {
    targets_[value] = std::move(objects);
  }

 private:
  void add(Object::Kind kind, llvm::Value* base);
  void find_objects(llvm::Function& kernel, size_t parameter_count);
  Objects evaluate(const llvm::Instruction& instruction);

  const std::vector<Root>& roots_;
  std::vector<Object> objects_;
  std::vector<Objects> contents_;
  llvm::DenseMap<const llvm::Value*, int> starts_;
  llvm::DenseMap<const llvm::Value*, Objects> targets_;
};

inline bool is_access(const llvm::Instruction& instruction) {
  return llvm::isa<llvm::LoadInst, llvm::StoreInst, llvm::AtomicRMWInst, llvm::AtomicCmpXchgInst>(
      instruction);
}

}  // namespace cuvee::autodiff
