#pragma once

#include <pthread.h>

namespace cuvee {

/// The calling thread's own T. Unlike a `thread_local`, it is still there on the main thread while
/// the program's static objects are destroyed, and those may launch kernels.
template <class T>
T& per_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* value) { delete static_cast<T*>(value); });
    return made;
  }();
  auto* value = static_cast<T*>(pthread_getspecific(key));
  if (!value) {
    value = new T;
    pthread_setspecific(key, value);
  }
  return *value;
}

}  // namespace cuvee
