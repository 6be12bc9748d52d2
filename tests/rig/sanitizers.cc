#include "tests/rig/sanitizers.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "daemon/stacks/sandbox.h"

namespace tracerd::rig {

const char* SanitizedDaemonBuild() { return getenv("TRACERD_TEST_SANITIZED_DAEMON"); }

bool DaemonIsSanitized() { return kHasShadowMemory || SanitizedDaemonBuild() != nullptr; }

std::vector<std::string> SanitizerEnvironment() {
  if (!DaemonIsSanitized()) return {};
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  std::string suffix = test ? fmt::format(".{}.{}", test->test_suite_name(), test->name()) : "";
  std::ranges::replace(suffix, '/', '_');
  std::vector<std::string> env;
  for (const char* name : {"ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"}) {
    if (const char* value = getenv(name)) {
      const bool ends_in_path = std::string_view(value).ends_with("/report");
      env.push_back(fmt::format("{}={}{}", name, value, ends_in_path ? suffix : ""));
    }
  }
  return env;
}

}  // namespace tracerd::rig
