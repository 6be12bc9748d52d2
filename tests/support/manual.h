// What the docs tell a reader to do, and what should come of it. See docs/testing.md.
#pragma once

#include <string>
#include <vector>

#include "tests/support/markdown.h"

namespace tracerd::rig {

// The pages that have commands to run in a guest. The first is short, since its test also installs.
inline constexpr const char* kPagesToRun[] = {
    "docs/access.md",       "README.md",        "docs/annotate.md",         "docs/bpf.md",
    "docs/config.md",       "docs/counters.md", "docs/from-other-tools.md", "docs/labels.md",
    "docs/latency.md",      "docs/memory.md",   "docs/metrics.md",          "docs/profiling.md",
    "docs/recording.md",    "docs/remote.md",   "docs/sampling.md",         "docs/sessions.md",
    "docs/trace-output.md", "docs/tracing.md",  "docs/syscalls.md",         "docs/watch.md",
    "docs/history.md",      "docs/install.md"};

struct Step {
  // PAGE:LINE
  std::string place;
  // For bash. A TOML block becomes a command that writes its file.
  std::string command;
  bool needs_scope_host = false;
};

// In the page's order. Fails the test for a block that it cannot make sense of.
std::vector<Step> StepsOf(const Page& page);

// A paragraph of tests/manual/expectations.txt, which says what each key means.
struct Expectation {
  std::string match;
  std::string excuse;
  std::string given;
  std::string then;
  std::vector<std::string> shows;
  int status = 0;
};

const std::vector<Expectation>& Expectations();
// The first that matches, or null.
const Expectation* ExpectationFor(const Step& step);

// A POSIX extended expression, in which ^ and $ match at each line, and a dot stays within one.
bool HasMatch(const std::string& text, const std::string& expression);

}  // namespace tracerd::rig
