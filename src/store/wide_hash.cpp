#include "store/wide_hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kautopsy::store {

WideHash hash_with_avx2(const char* data, size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(data, size);
  return {hash.high64, hash.low64};
}

void update_with_avx2(void* state, const char* data, size_t size) {
  XXH3_128bits_update(static_cast<XXH3_state_t*>(state), data, size);
}

}  // namespace kautopsy::store
