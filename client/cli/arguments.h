// A verb's options, declared as data, and what the user gave for them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline cli {

struct Option {
  // The long name, without dashes.
  std::string name;
  // The short form, or 0.
  char letter = 0;
  // Such as "TIME"; empty for a flag.
  std::string value;
  std::string help;
};

// Joins lists of options. Of two with the same name the first is kept.
std::vector<Option> JoinOptions(std::initializer_list<std::vector<Option>> lists);

// Options are known by their long names. Getters name the option in their errors.
struct Arguments {
  struct Given {
    std::string name;
    std::string value;
  };
  // In the order of the command line.
  std::vector<Given> options;
  std::vector<std::string> operands;
  // What follows "--".
  std::vector<std::string> command;
  // The operands that name files to read.
  std::vector<std::string> input_files;

  bool Has(std::string_view name) const;
  // The last value given.
  std::string Text(std::string_view name, std::string_view otherwise = "") const;
  std::vector<std::string> All(std::string_view name) const;
  // Every value, split at commas.
  std::vector<std::string> List(std::string_view name) const;
  StatusOr<uint64_t> Number(std::string_view name, uint64_t otherwise = 0,
                            uint64_t most = UINT64_MAX) const;
  StatusOr<uint64_t> SizeBytes(std::string_view name, uint64_t otherwise = 0) const;
  StatusOr<uint64_t> DurationNs(std::string_view name, uint64_t otherwise = 0,
                                uint64_t bare_unit_ns = 0) const;
  // One of `choices`, or `otherwise` if it was not given.
  StatusOr<std::string> Choice(std::string_view name, const std::vector<std::string>& choices,
                               std::string_view otherwise = "") const;
};

}  // namespace tracerd::inline cli
