// --by: what results are kept apart by. Each kind of report lists the keys that it takes.
#pragma once

#include <algorithm>

#include "client/cli/arguments.h"

namespace tracerd::inline reports {

inline constexpr const char* kByHost = "host";
// Among the keys that a report takes, it stands for the name of any field of an event.
inline constexpr const char* kByAnyField = "any field of an event";

struct Grouping {
  static Option OptionFor(const std::vector<std::string>& known);
  // Refuses a key that is not `known`, or that is given twice.
  static StatusOr<Grouping> Parse(const Arguments& arguments,
                                  const std::vector<std::string>& known);

  bool by_host() const { return std::ranges::count(keys, kByHost) != 0; }

  // In the order given.
  std::vector<std::string> keys;
};

}  // namespace tracerd::inline reports
