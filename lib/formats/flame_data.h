// The stacks of one flame graph, merged and labelled, for the page and for the picture.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "lib/analysis/profile.h"
#include "lib/base/text.h"

namespace tracerd::inline formats {

struct FlameGraphOptions {
  // Empty: the command that was measured.
  std::string title;
  Inlining inlining = Inlining::kShow;
  // From the leaves to their callers. A page's reader can switch.
  bool inverted = false;

  std::string TitleOf(const Profile& profile) const;
};

// Where and when the profile was taken, as in "web1, pid 7, 2026-03-01T14:05:09Z for 30.0 s".
std::string OriginOf(const Profile& profile);

class FlameData {
 public:
  struct Label {
    std::string name;
    std::string_view image;
    // "native", "inlined", "kernel", "jit", "unnamed", "thread", or a managed runtime's name.
    std::string_view kind;
  };
  // From each stack, as indexes of labels from the root on, to its cost on each side.
  using Stacks = std::map<std::vector<uint32_t>, std::array<Cost, 2>>;

  // One profile, or for a diff the later and then the earlier. Functions of a diff match by
  // ComparableName, whatever their processes are called.
  FlameData(std::vector<const Profile*> sides, Inlining inlining);

  bool is_diff() const { return sides_.size() > 1; }
  const std::vector<const Profile*>& sides() const { return sides_; }
  const std::vector<Label>& labels() const { return labels_; }
  const Stacks& stacks() const { return stacks_; }

 private:
  uint32_t AddLabel(Label label);
  void AddSide(size_t side, Inlining inlining);

  std::vector<const Profile*> sides_;
  std::vector<Label> labels_;
  StringMap<uint32_t> label_ids_;
  Stacks stacks_;
};

}  // namespace tracerd::inline formats
