// The kernel's types that libbpf can look up by name. Reading them takes some 20 ms and 6 MB, which
// is too long to do for each object that a session loads, and too much to keep in an idle daemon.
#pragma once

#include <bpf/btf.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace tracerd::inline bpf {

// The name by which libbpf matches a type; empty for a kind of type that it does not look up.
std::string_view MatchedName(const btf* types, uint32_t id);

struct NamedTypes {
  std::unique_ptr<btf, decltype(&btf__free)> all{nullptr, btf__free};
  // Each MatchedName that is not empty, with its type's id.
  std::vector<std::pair<std::string_view, uint32_t>> names;
};

// Null if the kernel has no BTF.
std::shared_ptr<const NamedTypes> ReadNamedTypes();

// While a thread has one, its calls of ReadNamedTypes share one reading.
class NamedTypesKept {
 public:
  NamedTypesKept();
  NamedTypesKept(const NamedTypesKept&) = delete;
  NamedTypesKept& operator=(const NamedTypesKept&) = delete;
  ~NamedTypesKept();

 private:
  friend std::shared_ptr<const NamedTypes> ReadNamedTypes();

  NamedTypesKept* const outer_;
  std::shared_ptr<const NamedTypes> types_;
};

}  // namespace tracerd::inline bpf
