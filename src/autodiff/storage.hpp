#pragma once

#include "autodiff/analysis.hpp"
#include "autodiff/report.hpp"

namespace cuvee::autodiff {

/// The call that gives a block's number in the piece of the grid that is being launched.
inline constexpr llvm::StringLiteral block_in_piece = "cuvee.block_in_piece";

/// What each thread saves for the way back. Everything is asked for at first, as calls; whatever
/// proves never to be read is then dropped, and the rest is given memory.
class Storage {
 public:
  /// A loop's values are indexed either from its latest start, or over all its runs in the thread.
  struct Span {
    const llvm::Loop* loop;
    bool all_runs;
    auto operator<=>(const Span&) const = default;
  };

  explicit Storage(const Analysis& analysis) : analysis_(analysis) {}

  size_t add_site(Span span, llvm::Type* type, const llvm::DebugLoc& location, std::string what);
  void write(llvm::IRBuilder<>& builder, size_t site, llvm::Value* index, llvm::Value* value) const;
  llvm::Value* read(llvm::IRBuilder<>& builder, size_t site, llvm::Value* index) const;

  /// Marks an address as read again in the belief that later stores to `object` have been undone.
  static llvm::Value* reload(llvm::IRBuilder<>& builder, size_t object, llvm::Value* address);
  /// These two happen only if some such read remains.
  static void undo(llvm::IRBuilder<>& builder, size_t object, llvm::Value* address,
                   llvm::Value* old);
  static void wait_for_undoing(llvm::IRBuilder<>& builder, size_t object);

  /// Simplifies the kernel until nothing more can be dropped, and adds to the plan what the rest
  /// needs.
  void prune(llvm::Function& kernel, Plan& plan);
  /// Returns whether anything is saved.
  bool place(llvm::Function& kernel, const Plan& plan, Report& report) const;

  /// The plan's extents that only running the kernel can measure.
  std::vector<std::pair<Span, size_t>> unmeasured() const;

 private:
  struct Site {
    Span span;
    uint64_t most_iterations;
    llvm::Type* type;
    llvm::DebugLoc location;
    std::string what;
    int extent = -1;  // Of the plan; -1 for a local array.
    uint64_t word = 0;
  };

  bool drop_unread(llvm::Function& kernel) const;
  void assign(llvm::Function& kernel, Plan& plan);
  llvm::Value* scratch_word(llvm::IRBuilder<>& builder, const Site& site, const Plan& plan,
                            llvm::Value* index, size_t part) const;

  const Analysis& analysis_;
  std::vector<Site> sites_;
};

}  // namespace cuvee::autodiff
