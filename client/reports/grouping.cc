#include "client/reports/grouping.h"

#include "lib/base/text.h"

namespace tracerd::inline reports {

Option Grouping::OptionFor(const std::vector<std::string>& known) {
  return {"by", 0, "KEY,...", fmt::format("keep results apart by {}", fmt::join(known, ", "))};
}

StatusOr<Grouping> Grouping::Parse(const Arguments& arguments,
                                   const std::vector<std::string>& known) {
  const std::vector<std::string> keys = arguments.List("by");
  for (const std::string& key : keys) {
    if (std::ranges::count(keys, key) > 1) return Invalid("--by names '{}' twice", Printable(key));
    // A report that does not list the host never merges hosts.
    if (key == kByHost) continue;
    if (known.empty()) return Invalid("these results cannot be kept apart by {}", Printable(key));
    if (std::ranges::count(known, key) + std::ranges::count(known, kByAnyField) != 0) continue;
    return Invalid("--by: '{}' is not one of {}{}", Printable(key), fmt::join(known, ", "),
                   DidYouMean(key, known));
  }
  return Grouping{keys};
}

}  // namespace tracerd::inline reports
