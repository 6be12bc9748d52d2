// Lets a source, verb or report plug itself in from its own file:
//
//   const Registered<Verb> kStat({.name = "stat", ...});
#pragma once

#include <utility>
#include <vector>

namespace tracerd::inline base {

template <typename Entry>
class Registered {
 public:
  explicit Registered(Entry entry) { Entries().push_back(std::move(entry)); }

  // Complete once main has begun; the order is the linker's.
  static const std::vector<Entry>& All() { return Entries(); }

 private:
  static std::vector<Entry>& Entries() {
    static auto* const entries = new std::vector<Entry>;
    return *entries;
  }
};

}  // namespace tracerd::inline base
