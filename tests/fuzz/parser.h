// A parser as the fuzzers see it. Each registers itself from a file in tests/fuzz/targets:
//
//   const Registered<Parser> kPages({.target = "ring_pages", .name = "pages", ...});
//
// A target's parsers share its time equally. Each has a run of libFuzzer and a corpus to itself.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/registry.h"
#include "tests/fuzz/mutator.h"

namespace tracerd::fuzz {

using Seeds = std::vector<std::string>;

struct Parser {
  std::string_view target;
  std::string_view name;
  // Inputs that `run` accepts.
  Seeds (*seeds)();
  // For the dictionary, with white space between them.
  std::string_view words;
  // True if the input got past the parser's checks. A broken invariant fails a Require.
  bool (*run)(std::string_view input);
  // For inputs that changing bytes would nearly always spoil.
  void (*mutate)(std::string& input, Mutator& mutator) = nullptr;

  void Mutate(std::string& input, Mutator& mutator) const {
    mutate != nullptr ? mutate(input, mutator) : mutator.MutateBytes(input);
  }
};

// Sorted by name.
std::vector<std::string> TargetNames();
std::vector<const Parser*> ParsersOf(std::string_view target);

}  // namespace tracerd::fuzz
