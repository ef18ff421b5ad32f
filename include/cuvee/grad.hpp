// Derivatives of kernels and of whole programs. docs/gradients.md is the manual.
#pragma once

#include <array>
#include <string>
#include <type_traits>
#include <utility>

#include "cuvee/detail/gradient_calls.hpp"
#include "cuvee/error.hpp"

namespace cuvee {

template <class Value, class Twin>
struct Paired {
  Value value;
  Twin twin;
};

/// Pairs an argument with where its derivative is: a pointer with its shadow, a struct with its
/// twin, or a scalar or struct of numbers with its tangent or with a device address for its
/// adjoint.
template <class Value, class Twin>
Paired<Value, Twin> wrt(Value value, Twin twin) {
  return {std::move(value), std::move(twin)};
}

namespace detail {

inline void throw_if_failed(const char* message) {
  if (message) throw Error(message);
}

/// The line that made a call.
struct Caller {
  explicit Caller(const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : file(file), line(line) {}

  void throw_if_failed(const char* message) const {
    if (message) throw Error(file + (':' + std::to_string(line)) + ": " + message);
  }

  const char* file;
  int line;
};

/// Never runs. Its signature shows the runtime where the floating fields of a `T` are.
template <class T>
__global__ void layout_probe(T /*element*/) {}

/// An argument, converted to its parameter's type.
template <class Parameter, bool is_tangent>
class Passed {
  static constexpr bool is_scalar = std::is_floating_point_v<Parameter>;
  using Element = std::remove_cv_t<std::remove_pointer_t<Parameter>>;
  using Twin = std::conditional_t<is_scalar && !is_tangent, Parameter*, Parameter>;

 public:
  template <class Given>
  explicit Passed(const Given& given) : value_(convert(given)) {}

  template <class Value, class GivenTwin>
  explicit Passed(const Paired<Value, GivenTwin>& given) : value_(convert(given.value)), twin_{} {
    static_assert(!std::is_integral_v<Parameter>,
                  "an integer has no derivative; pass it without wrt");
    static_assert(std::is_convertible_v<GivenTwin, Twin>,
                  "wrt takes a shadow of the argument's own type; for a scalar, backward takes a "
                  "device pointer and tangent a number");
    const Twin twin = given.twin;
    __builtin_memcpy(twin_.data(), static_cast<const void*>(&twin), sizeof twin);
    argument_.twin_size = sizeof twin;
    if constexpr (std::is_pointer_v<Parameter> && std::is_floating_point_v<Element>) {
      argument_.real_size = sizeof(Element);
    } else if constexpr (std::is_pointer_v<Parameter> && std::is_class_v<Element>) {
      argument_.probe = reinterpret_cast<const void*>(&layout_probe<Element>);
    }
  }

  /// A struct whose floating fields are summed over all threads, as scalars are.
  template <class Value>
    requires(std::is_class_v<Parameter> && !is_tangent)
  explicit Passed(const Paired<Value, Parameter*>& given) : value_(convert(given.value)), twin_{} {
    __builtin_memcpy(twin_.data(), static_cast<const void*>(&given.twin), sizeof(void*));
    argument_.twin_size = sizeof(void*);
    argument_.sums_fields = true;
  }

  /// A texture or surface with a shadow for its texels.
  template <class Value, class Real>
    requires(std::is_convertible_v<Parameter, cudaTextureObject_t> && !is_scalar &&
             sizeof(Parameter) >= sizeof(Real*))
  explicit Passed(const Paired<Value, Real*>& given) : value_(convert(given.value)), twin_{} {
    static_assert(std::is_same_v<const Real, const float>, "a texture's shadow is of floats");
    __builtin_memcpy(twin_.data(), static_cast<const void*>(&given.twin), sizeof(Real*));
    argument_.twin_size = sizeof(Real*);
  }

  GradientArgument describe() const {
    GradientArgument argument = argument_;
    argument.value = static_cast<const void*>(&value_);
    argument.twin = argument.twin_size ? twin_.data() : nullptr;
    return argument;
  }

 private:
  template <class Given>
  static Parameter convert(const Given& given) {
    return given;
  }

  Parameter value_;
  std::array<char, sizeof(Twin) + sizeof(void*)> twin_;
  GradientArgument argument_;
};

template <bool is_tangent, class Call, class... Parameters, class... Arguments>
void call_with(Call call, void (*kernel)(Parameters...), Arguments&... arguments) {
  static_assert(sizeof...(Parameters) == sizeof...(Arguments),
                "the kernel takes another number of arguments");
  // The temporaries last until the call has returned.
  throw_if_failed(call(reinterpret_cast<const void*>(kernel),
                       std::array<GradientArgument, sizeof...(Parameters)>{
                           Passed<Parameters, is_tangent>(arguments).describe()...}
                           .data()));
}

}  // namespace detail

/// The kernel's vector-Jacobian product at the present contents of memory, which it leaves as they
/// are.
template <class... Parameters, class... Arguments>
void backward(void (*kernel)(Parameters...), const LaunchShape& shape, Arguments... arguments) {
  detail::call_with<false>(
      [&](auto* function, auto* passed) {
        return detail::cuvee_differentiate(function, &shape, passed, false);
      },
      kernel, arguments...);
}

/// Runs the kernel, and carries tangents beside its values.
template <class... Parameters, class... Arguments>
void tangent(void (*kernel)(Parameters...), const LaunchShape& shape, Arguments... arguments) {
  detail::call_with<true>(
      [&](auto* function, auto* passed) {
        return detail::cuvee_differentiate(function, &shape, passed, true);
      },
      kernel, arguments...);
}

/// Compares `backward`, `tangent` and finite differences. Takes the arguments of `backward`, and
/// leaves all memory as it was.
template <class... Parameters, class... Arguments>
GradientCheck check_gradient(void (*kernel)(Parameters...), const LaunchShape& shape,
                             Arguments... arguments) {
  GradientCheck result;
  detail::call_with<false>(
      [&](auto* function, auto* passed) {
        return detail::cuvee_check_gradient(function, &shape, passed, &result);
      },
      kernel, arguments...);
  return result;
}

/// Differentiates a sequence of launches, copies and memsets.
class Tape {
 public:
  /// Past `budget` bytes of saved memory, it keeps checkpoints and computes the rest again.
  explicit Tape(std::size_t budget = ~std::size_t{0}) {
    detail::throw_if_failed(detail::cuvee_tape_create(budget, &tape_));
  }
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape() { detail::cuvee_tape_destroy(tape_); }

  /// Adds to the recording; after `backward`, starts a new one.
  template <class Work>
  void record(Work&& work, detail::Caller caller = detail::Caller()) {
    during(detail::cuvee_tape_record, work, caller);
  }

  /// Inside `record`: what `work` copies to the host is a constant from then on.
  template <class Work>
  void read_as_constant(Work&& work) {
    during(detail::cuvee_tape_allow_reading, work, detail::Caller());
  }

  template <class Real>
  void backward(const Real* loss, detail::Caller caller = detail::Caller()) {
    static_assert(std::is_floating_point_v<Real>, "the loss is one float or double");
    caller.throw_if_failed(detail::cuvee_tape_backward(tape_, loss, sizeof *loss));
  }

  /// The loss's gradient for memory as it was when the recording began. The tape owns it.
  template <class T>
  std::remove_const_t<T>* grad(T* memory) {
    void* gradient = nullptr;
    detail::throw_if_failed(detail::cuvee_tape_gradient(tape_, memory, &gradient));
    return static_cast<std::remove_const_t<T>*>(gradient);
  }

  std::size_t saved_bytes() const {
    std::size_t bytes = 0;
    detail::throw_if_failed(detail::cuvee_tape_saved_bytes(tape_, &bytes));
    return bytes;
  }

 private:
  template <class Work>
  void during(const char* (*turn)(void*, bool), Work& work, detail::Caller caller) {
    caller.throw_if_failed(turn(tape_, true));
    try {
      work();
    } catch (...) {
      turn(tape_, false);
      throw;
    }
    caller.throw_if_failed(turn(tape_, false));
  }

  void* tape_ = nullptr;
};

// Both of these are plain moves, which differentiation knows by their comments.

/// `value`, as a constant.
template <class T>
__host__ __device__ T stop_gradient(T value) {
  static_assert(std::is_floating_point_v<T>, "stop_gradient takes a float or a double");
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    asm("mov.f32 %0, %1; /* cuvee.stop */" : "=f"(value) : "f"(value));
  } else {
    asm("mov.f64 %0, %1; /* cuvee.stop */" : "=d"(value) : "d"(value));
  }
#endif
  return value;
}

/// `value`, however it was computed, with the derivative `slope` in each `input`:
/// `with_derivative(value, input, slope, input, slope, ...)`.
template <class T>
__host__ __device__ T with_derivative(T value) {
  return stop_gradient(value);
}

template <class T, class... Rest>
__host__ __device__ T with_derivative(T value, [[maybe_unused]] std::common_type_t<T> input,
                                      [[maybe_unused]] std::common_type_t<T> slope, Rest... rest) {
  value = with_derivative(value, rest...);
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    asm("mov.f32 %0, %1; /* cuvee.link */" : "=f"(value) : "f"(value), "f"(input), "f"(slope));
  } else {
    asm("mov.f64 %0, %1; /* cuvee.link */" : "=d"(value) : "d"(value), "d"(input), "d"(slope));
  }
#endif
  return value;
}

}  // namespace cuvee
