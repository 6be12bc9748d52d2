// What the machine under test is and has.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

namespace tracerd::rig {

// True under tests/guest/run, where a test may trace the whole host and change global settings.
bool InGuest();
bool KernelAtLeast(int major, int minor);
bool HasHardwareCounters();

// The path of a program on PATH, or "".
std::string FindProgram(std::string_view name);

// A path under tracefs, which is mounted privately if need be. Root's child processes can use it.
std::string TracefsPath(std::string_view relative = "");

}  // namespace tracerd::rig

#define SKIP_IF(condition, reason) \
  if (condition) GTEST_SKIP() << (reason)
#define SKIP_UNLESS(condition, reason) SKIP_IF(!(condition), reason)
#define SKIP_WITHOUT_PROGRAM(name) \
  SKIP_IF(::tracerd::rig::FindProgram(name).empty(), std::string(name) + " is not installed")
