// What the tests of `trace` share.
#pragma once

#include <fmt/format.h>

#include "lib/base/text.h"
#include "tests/rig/rig.h"
#include "tests/support/kernel_state.h"

namespace tracerd::rig {

class TracingTest : public DaemonTest {
 protected:
  static Args JsonTrace(Args args) {
    args.insert(args.begin(), {"trace", "--format", "json"});
    return args;
  }
  // The output of a trace that must succeed.
  std::string Trace(const User& user, Args args) {
    const Outcome outcome = Ctl(user, JsonTrace(std::move(args)));
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }
  std::vector<Json> Events(const User& user, Args args) {
    return RowsOfType(Trace(user, std::move(args)), "event");
  }
  // The message of one that must fail.
  std::string Refusal(const User& user, Args args) {
    const Outcome outcome = Ctl(user, JsonTrace(std::move(args)));
    EXPECT_NE(outcome.status, 0) << outcome;
    return outcome.err;
  }

  [[nodiscard]] static bool Armed(Process& client) { return client.WaitForOut("\"header\""); }
};

inline std::vector<int64_t> FieldValues(const std::vector<Json>& events, const std::string& field) {
  std::vector<int64_t> values;
  values.reserve(events.size());
  for (const Json& event : events) values.push_back(event.at("fields").at(field).get<int64_t>());
  return values;
}

inline std::vector<std::string> FunctionsOf(const Json& stack) {
  std::vector<std::string> names;
  for (const Json& frame : stack) {
    const Json function = frame.value("function", Json());
    names.push_back(function.is_string() ? function.get<std::string>() : "");
  }
  return names;
}

}  // namespace tracerd::rig
