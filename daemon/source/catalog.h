// Hooks by which a source adds to `list`, `describe`, `doctor` and the clean-up after a crash. Each
// is declared with Registered<>. They run on any thread, and several at once.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "daemon/policy/caller.h"
#include "lib/base/registry.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline source {

// Supplies the items of `tracerctl list CATEGORY`. Several listers can serve one category.
struct Lister {
  std::string category;
  // Returns the items that the caller can use. It need not filter them by `pattern`: the result is
  // matched against the pattern afterwards.
  std::function<StatusOr<std::vector<v1::ListItem>>(const Caller&, const std::string& pattern)>
      list;
};

v1::ListItem MakeListItem(std::string_view name, std::string_view kind,
                          std::string_view description = "");

struct Describer {
  std::function<StatusOr<v1::DescribeResponse>(const Caller&, const std::string& event)> describe;
};

// A check of `tracerctl doctor`. It tests a feature by trying it, and changes nothing.
struct DoctorCheck {
  // Findings with a lower `order` are listed first.
  int order = 50;
  std::function<std::vector<v1::Finding>(const Caller&)> run;
};

v1::Finding MakeFinding(std::string_view name, v1::Finding::State state, std::string_view detail,
                        std::string_view cure = "");

// Removes what dead daemons left in the kernel, at start and for `tracerd --cleanup`.
struct Sweeper {
  // Returns a description of each thing that it removed or restored.
  std::function<StatusOr<std::vector<std::string>>()> sweep;
};

}  // namespace tracerd::inline source
