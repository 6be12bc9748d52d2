// A target that is given by what its processes are called, or by where they run: a process's name,
// units, a container's name or a pod. Its members come and go.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/labels/placement.h"
#include "daemon/policy/caller.h"
#include "tracerd/v1/batch.pb.h"
#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline labels {

class Selector {
 public:
  // Nothing for a target that ResolveTarget serves, or refuses: also one of the system's units, or
  // a container's id.
  static StatusOr<std::optional<Selector>> For(const v1::Target& spec, const Caller& caller);

  // For any target, whatever runs now.
  Selector(const v1::Target& spec, const Caller& caller);

  bool is_by_name() const { return !name_.empty(); }
  bool MatchesName(std::string_view name) const;
  bool MatchesPlace(const Placement& placement, const v1::TaskLabels& labels) const;
  // The outermost cgroups that match now.
  std::vector<std::string> ListMatchingCgroups() const;

 private:
  bool MatchesUnit(const Placement& placement) const;

  Caller caller_;
  bool sees_all_;
  std::string name_;
  // With their aliases.
  std::vector<std::string> units_;
  std::string container_;
  std::string pod_;
};

}  // namespace tracerd::inline labels
