// The options that shape a report on a profile, which `annotate` and `diff` share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "lib/analysis/profile_fold.h"

namespace tracerd::inline reports::inline profile {

struct ProfileSettings {
  FoldOptions fold;
  // Each is unset if the user left it to the view.
  std::optional<Inlining> inlining;
  // A share, from 0 to 1.
  std::optional<double> threshold;
  std::optional<size_t> limit;
  // "self", "total" or "calls".
  std::string sort = "self";
  bool invert = false;
  std::string title;

  // A table for people is short unless they ask for more; one for programs is whole.
  double Threshold(bool for_people) const { return threshold.value_or(for_people ? 0.001 : 0); }
  size_t Limit(bool for_people) const {
    return limit.value_or(for_people && !threshold ? 40 : SIZE_MAX);
  }
};

// --comm, --image, --threshold and --limit.
std::vector<Option> SelectionOptions();
// --inline, --no-inline, --invert and --title.
std::vector<Option> StackOptions();

// Reads those, and leaves `sort` and `fold.by_host` alone.
StatusOr<ProfileSettings> ParseProfileSettings(const Arguments& arguments);

}  // namespace tracerd::inline reports::inline profile
