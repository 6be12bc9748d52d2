// Copies a BPF hash map, in a few system calls.
#pragma once

#include <bpf/bpf.h>

#include <cerrno>
#include <cstdint>
#include <utility>
#include <vector>

namespace tracerd::inline bpf {

template <typename Key, typename Value>
std::vector<std::pair<Key, Value>> ReadMap(int fd) {
  constexpr uint32_t kMapBatch = 1024;
  std::vector<std::pair<Key, Value>> entries;
  std::vector<Key> keys(kMapBatch);
  std::vector<Value> values(kMapBatch);
  uint32_t cursor = 0;
  for (bool first = true, more = true; more; first = false) {
    uint32_t count = kMapBatch;
    const int error = bpf_map_lookup_batch(fd, first ? nullptr : &cursor, &cursor, keys.data(),
                                           values.data(), &count, nullptr);
    more = error == 0;
    if (!more && error != -ENOENT) break;
    for (uint32_t i = 0; i < count; ++i) entries.emplace_back(keys[i], values[i]);
  }
  return entries;
}

}  // namespace tracerd::inline bpf
