#pragma once

#include <map>

#include "lib/base/text.h"
#include "tests/rig/rig.h"

namespace tracerd::rig {

// What the folded output of one run holds.
struct FoldedProfile {
  explicit FoldedProfile(const Outcome& outcome) : notes(outcome.err) {
    EXPECT_EQ(outcome.status, 0) << outcome;
    for (const std::string_view line : Lines(outcome.out)) {
      const size_t space = line.rfind(' ');
      counts[std::string(line.substr(0, space))] +=
          ParseInteger<int>(line.substr(space + 1)).value();
    }
  }

  // The stacks that hold `text`.
  std::vector<std::string> With(std::string_view text) const {
    std::vector<std::string> stacks;
    for (const auto& [stack, count] : counts) {
      if (stack.find(text) != std::string::npos) stacks.push_back(stack);
    }
    EXPECT_FALSE(stacks.empty()) << text << " is not in " << testing::PrintToString(counts)
                                 << notes;
    return stacks;
  }

  // Of the samples that hold `text`, the share whose stacks are whole and hold `frames`.
  double WholeShare(std::string_view text, std::string_view frames) const {
    double all = 0;
    double whole = 0;
    for (const std::string& stack : With(text)) {
      all += counts.at(stack);
      if (stack.find(frames) != std::string::npos &&
          stack.find("[truncated]") == std::string::npos) {
        whole += counts.at(stack);
      }
    }
    return whole / all;
  }

  std::map<std::string, int> counts;
  std::string notes;
};

inline std::ostream& operator<<(std::ostream& out, const FoldedProfile& profile) {
  for (const auto& [stack, count] : profile.counts) out << stack << ' ' << count << '\n';
  return out << profile.notes;
}

inline auto IsWholeWith(const std::string& frames) {
  return testing::AllOf(testing::HasSubstr(frames),
                        testing::Not(testing::HasSubstr("[truncated]")));
}

}  // namespace tracerd::rig
