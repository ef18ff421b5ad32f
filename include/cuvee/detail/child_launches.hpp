// How kernels hand their launches to the host, which makes them once the parent has ended. CUDA
// allows that: a parent can neither wait for its children nor see what they write.
#pragma once

namespace cuvee::detail {

/// Followed by the kernel's packed arguments.
struct alignas(64) ChildLaunch {
  enum Kind : unsigned { abandoned, kernel, copy, fill };

  Kind kind;
  unsigned bytes;               ///< With the arguments and padding.
  unsigned long long function;  ///< What a pointer to the kernel holds in device code.
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  unsigned is_tail;  ///< Whether it waits for all the others.
};

/// The arguments of a copy, or with `source` as the value, of a fill.
struct ChildCopy {
  void* target;
  unsigned long long source;
  unsigned long long size;
};

struct ChildLaunches {
  unsigned long long used;  ///< More than there is, if launches have been lost.
  alignas(64) char records[32 << 20];
};

inline constexpr const char* child_launches_symbol = "__cuvee_child_launches";

}  // namespace cuvee::detail
