// What `profile --format json` shows of a program in Python, Java or Node.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <map>
#include <memory>
#include <span>

#include "lib/base/text.h"
#include "tests/rig/rig.h"
#include "tests/rig/sanitizers.h"

namespace tracerd::rig {

// The folder in which these packages of conda-forge are installed.
inline std::string CondaPrefix(Args packages) {
  packages.insert(packages.begin(), SourcePath("scripts/fetch-conda"));
  return std::string(Trim(OutputOf(packages, {.timeout = std::chrono::seconds(150)})));
}

// Shows a figure that a reader of the log would want even if the test passes.
inline void ShowShare(std::string_view what, double share) {
  std::cout << fmt::format("{}: {:.2f}%\n", what, 100 * share);
}

class ManagedProfile {
 public:
  struct Sample {
    int pid = 0;
    std::string comm;
    bool is_whole = false;
    // Leaf first, as in the output.
    std::span<const Json> frames;
    // Holds the frames, so that a sample is cheap to copy.
    std::shared_ptr<const Json> row;

    // The innermost frame of that function; null if there is none.
    const Json* Find(std::string_view function) const {
      const auto found = std::ranges::find_if(frames, [function](const Json& frame) {
        const auto* name = frame["function"].get_ptr<const std::string*>();
        return name != nullptr && *name == function;
      });
      return found == frames.end() ? nullptr : &*found;
    }
    // The names from the root on, joined with ';'. With `runtime`, only that runtime's.
    std::string Path(std::string_view runtime = "") const {
      std::string path;
      for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
        if (!runtime.empty() && frame->value("runtime", "") != runtime) continue;
        path += (path.empty() ? "" : ";") + frame->value("function", "");
      }
      return path;
    }
    bool HasUnnamedJitCode() const {
      return std::ranges::any_of(frames, [](const Json& frame) {
        return frame.contains("unnamed") && frame["module"] == "[anon]";
      });
    }
  };

  explicit ManagedProfile(const Outcome& outcome) : outcome_(outcome) {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    for (Json& parsed : RowsOfType(outcome.out, "sample")) {
      // A sanitized daemon is too slow for these rates, and cuts some stacks to keep up.
      if (DaemonIsSanitized() && parsed["stack_end"] == "shed") continue;
      const auto row = std::make_shared<const Json>(std::move(parsed));
      samples_.push_back({.pid = row->at("pid"),
                          .comm = row->at("comm"),
                          .is_whole = row->at("truncated") == false,
                          .frames = row->at("stack").get_ref<const Json::array_t&>(),
                          .row = row});
    }
  }

  const std::vector<Sample>& samples() const { return samples_; }
  const Outcome& outcome() const { return outcome_; }

  std::vector<Sample> With(std::string_view function) const {
    std::vector<Sample> found;
    std::ranges::copy_if(samples_, std::back_inserter(found),
                         [function](const Sample& sample) { return sample.Find(function); });
    return found;
  }

  // Of the samples that have any of the functions, the share of each.
  std::array<double, 3> Shares(const std::array<std::string_view, 3>& functions) const {
    std::array<double, 3> shares{};
    std::ranges::transform(functions, shares.begin(),
                           [this](std::string_view function) { return With(function).size(); });
    const double all = std::max(shares[0] + shares[1] + shares[2], 1.0);
    for (double& share : shares) share /= all;
    return shares;
  }

  // For a program that spends 70, 20 and 10% of its time in these. Each share may be 3 points off,
  // or five standard deviations where there are under 6,000 samples.
  void ExpectKnownShares(const std::array<std::string_view, 3>& functions) const {
    constexpr std::array kKnown = {0.7, 0.2, 0.1};
    double count = 0;
    for (const std::string_view function : functions) count += With(function).size();
    ASSERT_GE(count, 100) << *this;
    const std::array<double, 3> shares = Shares(functions);
    for (size_t i = 0; i < kKnown.size(); ++i) {
      const double room = std::max(0.03, 5 * std::sqrt(kKnown[i] * (1 - kKnown[i]) / count));
      ShowShare(functions[i], shares[i]);
      EXPECT_NEAR(shares[i], kKnown[i], room) << functions[i] << '\n' << *this;
    }
  }

  // Of the stacks of managed processes, how many lack a function.
  double UnnamedStacks() const {
    return OnlyRowOfType(outcome_.out, "summary")["totals"].at(0).at("unnamed_managed_stacks");
  }

  // The commonest stacks, and the notes.
  friend std::ostream& operator<<(std::ostream& out, const ManagedProfile& profile) {
    constexpr size_t kMaxShown = 25;
    std::map<std::string, int> counts;
    for (const Sample& sample : profile.samples_) {
      ++counts[sample.comm + (sample.is_whole ? ";" : ";[truncated];") + sample.Path()];
    }
    std::multimap<int, std::string, std::greater<>> ranked;
    for (const auto& [path, count] : counts) ranked.emplace(count, path);
    for (size_t shown = 0; const auto& [count, path] : ranked) {
      if (++shown > kMaxShown) break;
      out << count << ' ' << path << '\n';
    }
    for (const Json& note : RowsOfType(profile.outcome_.out, "note")) out << note << '\n';
    return out << profile.samples_.size() << " samples\n" << profile.outcome_.err;
  }

 private:
  Outcome outcome_;
  std::vector<Sample> samples_;
};

// The number of the first line of a workload's source that holds `mark`.
inline int LineOf(const std::string& workload, std::string_view mark) {
  const std::string source = Contents(SourcePath(workload));
  return 1 + static_cast<int>(std::ranges::count(source.substr(0, source.find(mark)), '\n'));
}

// Names a test after a conda package such as "python=3.9". An empty one stands for Debian's.
inline std::string NameOfRelease(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param.empty() ? "debian" : info.param;
  std::ranges::replace_if(name, [](char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

}  // namespace tracerd::rig
