// How the Python package calls the array and raster headers. It writes one statement that uses a
// `Call`, whose words hold the arguments; python/cuvee/_headers.py lays them out.
#pragma once

#include <cuvee/array.hpp>
#include <string>

namespace cuvee::python {

using Procedure = const char* (*)(Index*);

class Call {
 public:
  /// The first words. An array is its address, its rank, and then two lists of `max_rank`.
  enum : std::uint8_t { stream, object, destroy, kind, size, result };

  explicit Call(Index* words) : words_(words) {}

  /// Returns null, or the text of an error.
  template <class Work>
  static const char* run(Index* words, Work work) {
    static thread_local std::string message;
    try {
      detail::current_stream = reinterpret_cast<cudaStream_t>(words[stream]);
      work(Call(words));
      return nullptr;
    } catch (const std::exception& error) {
      return (message = error.what()).c_str();
    }
  }

  Index integer(int at) const { return words_[at]; }
  double real(int at) const { return __builtin_bit_cast(double, words_[at]); }
  const char* text(int at) const { return reinterpret_cast<const char*>(words_[at]); }

  std::vector<Index> list(int at, Index count) const { return {words_ + at, words_ + at + count}; }
  Axes axes(int at) const { return words_[at] < 0 ? Axes::all() : Axes(list(at + 1, words_[at])); }

  template <class T>
  Array<T> array(int at) const {
    const Index rank = words_[at + 1];
    return Array<T>::wrap(reinterpret_cast<T*>(words_[at]), list(at + 2, rank),
                          list(at + 2 + max_rank, rank));
  }

  template <class T>
  T& held(int at) const {
    return *reinterpret_cast<T*>(words_[at]);
  }

  /// Hands an object over, with the procedure that destroys it.
  template <class T>
  T& keep(T* made) const {
    const Procedure procedure = [](Index* words) {
      return run(words, [](const Call& call) { delete &call.held<T>(object); });
    };
    words_[object] = reinterpret_cast<Index>(made);
    words_[destroy] = reinterpret_cast<Index>(procedure);
    return *made;
  }

  template <class Source>
  void give(Source&& source) const {
    using T = detail::ValueOf<std::remove_cvref_t<Source>>;
    const Array<T>& made = keep(new Array<T>(std::forward<Source>(source)));
    words_[kind] = std::is_same_v<T, bool>  ? 'b'
                   : !std::is_integral_v<T> ? 'f'
                   : std::is_signed_v<T>    ? 'i'
                                            : 'u';
    words_[size] = sizeof(T);
    words_[result] = reinterpret_cast<Index>(made.data());
    words_[result + 1] = made.rank();
    std::copy(made.shape().begin(), made.shape().end(), words_ + result + 2);
    std::copy(made.strides().begin(), made.strides().end(), words_ + result + 2 + max_rank);
  }

 private:
  Index* words_;
};

}  // namespace cuvee::python
