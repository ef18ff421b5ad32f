// Device intrinsics that nvcc has and Clang's headers lack.
#pragma once

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
__device__ inline int __reduce_add_sync(unsigned mask, int value) {
  return __nvvm_redux_sync_add(value, mask);
}
#endif

__device__ inline double nan(const char*) { return __builtin_nan(""); }
__device__ inline float nanf(const char*) { return __builtin_nanf(""); }

// These differ from plain accesses only by a hint to the cache, which is dropped.
template <class T>
__device__ inline T __ldca(const T* address) {
  return *address;
}
template <class T>
__device__ inline T __ldlu(const T* address) {
  return __ldcs(address);
}
template <class T>
__device__ inline void __stwb(T* address, __remove_cvref(T) value) {
  *address = value;
}
template <class T>
__device__ inline void __stcg(T* address, __remove_cvref(T) value) {
  *address = value;
}
template <class T>
__device__ inline void __stcs(T* address, __remove_cvref(T) value) {
  *address = value;
}
