#include "client/cli/large_heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

namespace tracerd::inline cli {

void PrepareLargeHeap() {
  constexpr int kBytes = 256 << 20;
  // All threads and all sizes then use the main heap, which keeps this block when it is freed.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, 2 * kBytes);
  void* block = aligned_alloc(getpagesize(), kBytes);
  if (block != nullptr) madvise(block, kBytes, MADV_HUGEPAGE);
  free(block);
}

}  // namespace tracerd::inline cli
