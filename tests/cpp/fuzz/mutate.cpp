// Mutates one array of a model file and updates its length. Plain mutations that insert or remove
// bytes would nearly always be rejected by the container, and never reach the model's own checks.
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "weald/io/archive.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t max_size, unsigned seed) {
  struct Array {
    std::size_t begin, element, bytes;
  };
  std::vector<Array> arrays;
  for (std::size_t offset = weald::detail::kMagic.size() + 4; offset + 4 < size;) {
    const std::size_t begin = offset + 4 + data[offset] + 1 + 8;
    if (begin > size) break;
    const std::size_t element = data[begin - 9] & ~weald::detail::kFloatingPoint;
    std::uint64_t count = 0;
    std::memcpy(&count, data + begin - 8, sizeof count);
    if (element == 0 || count > (size - begin) / element) break;
    arrays.push_back({begin, element, count * element});
    offset = begin + count * element;
  }
  if (arrays.empty() || size >= max_size || seed % 8 == 0)
    return LLVMFuzzerMutate(data, size, max_size);

  const Array array = arrays[seed / 8 % arrays.size()];
  const std::vector<std::uint8_t> tail(data + array.begin + array.bytes, data + size);
  const std::uint64_t count =
      LLVMFuzzerMutate(data + array.begin, array.bytes, array.bytes + max_size - size) /
      array.element;
  std::memcpy(data + array.begin - 8, &count, sizeof count);
  return std::ranges::copy(tail, data + array.begin + count * array.element).out - data;
}
