// A fixture for `tracerctl watch`, with the workload `watched`.
#pragma once

#include "tests/support/sessions.h"

namespace tracerd::rig {

class WatchTest : public DaemonTest {
 protected:
  // The events of a command, none of which may be lost.
  std::vector<Json> Watch(const User& user, const Args& options, const Args& command) {
    outcome_ = Ctl(user, Args{"watch", "--format", "json"} + options + Args{"--"} + command);
    return Events();
  }

  // The same for whatever happens during `work`.
  std::vector<Json> WatchDuring(const User& user, const Args& options,
                                const std::function<void()>& work) {
    Process watch = StartCtl(user, Args{"watch", "--format", "json"} + options);
    EXPECT_TRUE(watch.WaitForOut("header"));
    work();
    outcome_ = watch.Stop();
    return Events();
  }

  std::vector<Json> Events() const {
    EXPECT_EQ(OnlyRowOfType(outcome_.out, "summary")["lost"], 0) << outcome_.err;
    return RowsOfType(outcome_.out, "watch");
  }

  const std::string watched_ = Workload("watched");
  Outcome outcome_;
};

// The rows that have all the keys and values of `wanted`.
inline std::vector<Json> Matching(std::vector<Json> rows, const Json& wanted) {
  std::erase_if(rows, [&](const Json& row) {
    Json patched = row;
    patched.merge_patch(wanted);
    return patched != row;
  });
  return rows;
}

// In an expectation, it shows all the rows if the count is wrong.
#define EXPECT_MATCHING(count, rows, ...) \
  EXPECT_EQ(Matching(rows, Json(__VA_ARGS__)).size(), count) << Json(rows).dump().substr(0, 4000)

}  // namespace tracerd::rig
