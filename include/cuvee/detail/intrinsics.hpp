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

// nvcc's built-in atomics are Clang's scoped ones.
#define __NV_ATOMIC_RELAXED __ATOMIC_RELAXED
#define __NV_ATOMIC_CONSUME __ATOMIC_CONSUME
#define __NV_ATOMIC_ACQUIRE __ATOMIC_ACQUIRE
#define __NV_ATOMIC_RELEASE __ATOMIC_RELEASE
#define __NV_ATOMIC_ACQ_REL __ATOMIC_ACQ_REL
#define __NV_ATOMIC_SEQ_CST __ATOMIC_SEQ_CST

enum {
  __NV_THREAD_SCOPE_THREAD,
  __NV_THREAD_SCOPE_BLOCK,
  __NV_THREAD_SCOPE_CLUSTER,
  __NV_THREAD_SCOPE_DEVICE,
  __NV_THREAD_SCOPE_SYSTEM
};

// The widest scope serves for all.
#define CUVEE_ATOMIC_UPDATE(name)                                                              \
  template <class T>                                                                           \
  __device__ inline T __nv_atomic_fetch_##name(T* address, __remove_cvref(T) value, int order, \
                                               int = 0) {                                      \
    return __atomic_fetch_##name(address, value, order);                                       \
  }                                                                                            \
  template <class T>                                                                           \
  __device__ inline void __nv_atomic_##name(T* address, __remove_cvref(T) value, int order,    \
                                            int = 0) {                                         \
    __atomic_fetch_##name(address, value, order);                                              \
  }
CUVEE_ATOMIC_UPDATE(add)
CUVEE_ATOMIC_UPDATE(sub)
CUVEE_ATOMIC_UPDATE(and)
CUVEE_ATOMIC_UPDATE(or)
CUVEE_ATOMIC_UPDATE(xor)
CUVEE_ATOMIC_UPDATE(min)
CUVEE_ATOMIC_UPDATE(max)
#undef CUVEE_ATOMIC_UPDATE

#define __nv_atomic_load(address, result, order, ...) __atomic_load(address, result, order)
#define __nv_atomic_load_n(address, order, ...) __atomic_load_n(address, order)
#define __nv_atomic_store(address, value, order, ...) __atomic_store(address, value, order)
#define __nv_atomic_store_n(address, value, order, ...) __atomic_store_n(address, value, order)
#define __nv_atomic_exchange(address, value, result, order, ...) \
  __atomic_exchange(address, value, result, order)
#define __nv_atomic_exchange_n(address, value, order, ...) \
  __atomic_exchange_n(address, value, order)
#define __nv_atomic_compare_exchange(address, expected, desired, weak, success, failure, ...) \
  __atomic_compare_exchange(address, expected, desired, weak, success, failure)
#define __nv_atomic_compare_exchange_n(address, expected, desired, weak, success, failure, ...) \
  __atomic_compare_exchange_n(address, expected, desired, weak, success, failure)
#define __nv_atomic_thread_fence(order, ...) __atomic_thread_fence(order)
