#pragma once

#include <cuvee/array/shape.hpp>

namespace cuvee {

/// An array as a kernel takes it, by value. It owns nothing and checks no bounds.
template <class T>
class View {
 public:
  View() = default;
  View(T* data, const Shape& shape, const Shape& strides, bool is_contiguous)
      : data_(data), size_(shape.count()), rank_(shape.rank()), is_contiguous_(is_contiguous) {
    std::copy(shape.begin(), shape.end(), shape_);
    std::copy(strides.begin(), strides.end(), strides_);
  }

  __host__ __device__ operator View<const T>() const {
    return __builtin_bit_cast(View<const T>, *this);
  }

  /// By an index for each axis.
  __host__ __device__ T& operator()(std::integral auto... indices) const {
    Index offset = 0;
    [[maybe_unused]] int axis = 0;
    ((offset += Index(indices) * strides_[axis++]), ...);
    return data_[offset];
  }

  /// By its place in row-major order.
  __host__ __device__ T& operator[](Index place) const {
    if (is_contiguous_) return data_[place];
    Index offset = 0;
#pragma nounroll
    for (int axis = rank_ - 1; axis >= 0; place /= shape_[axis--])
      offset += place % shape_[axis] * strides_[axis];
    return data_[offset];
  }

  __host__ __device__ T* data() const { return data_; }
  __host__ __device__ Index size() const { return size_; }
  __host__ __device__ int rank() const { return rank_; }
  __host__ __device__ Index shape(int axis) const { return shape_[axis < 0 ? axis + rank_ : axis]; }
  __host__ __device__ Index stride(int axis) const {
    return strides_[axis < 0 ? axis + rank_ : axis];
  }

 private:
  T* data_ = nullptr;
  Index shape_[max_rank] = {};
  Index strides_[max_rank] = {};
  Index size_ = 0;
  int rank_ = 0;
  bool is_contiguous_ = true;
};

}  // namespace cuvee
