#pragma once

#include <cstddef>
#include <cstdint>

namespace kautopsy::store {

struct WideHash {
  uint64_t high;
  uint64_t low;
};

// XXH3_128bits(), for a processor with AVX2. The library's own choice of vectors is missing from some builds
// of it, such as conda's, and the program may have loaded one of those.
WideHash hash_with_avx2(const char* data, size_t size);
// XXH3_128bits_update(), in the same way.
void update_with_avx2(void* state, const char* data, size_t size);

}  // namespace kautopsy::store
