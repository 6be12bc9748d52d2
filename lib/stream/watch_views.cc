#include "lib/stream/watch_views.h"

#include <string>

#include "lib/base/text.h"

namespace tracerd::inline stream {
namespace {

const std::vector<WatchView>& WatchViews() {
  using enum WatchField::Form;
  static const auto& views =
      *new std::vector<WatchView>{{.name = "exec",
                                   .events = {"exec", "exit"},
                                   .fields = {{"ppid", kNumber, "PPID", 7},
                                              {"uid"},
                                              {"status", kNumber, "STATUS", 6},
                                              {"signal", kText, "SIGNAL", 7},
                                              {"lifetime_ns", kDuration, "LIFETIME", 9},
                                              {"path", kText},
                                              {"args", kWords, "ARGS"},
                                              {"args_cut", kFlag}}},
                                  {.name = "open",
                                   .events = {"open"},
                                   .fields = {{"fd", kNumber, "FD", 4},
                                              {"errno", kText, "ERRNO", 7},
                                              {"duration_ns", kDuration, "TOOK", 9},
                                              {"flags", kText, "FLAGS", 26},
                                              {"path", kText, "PATH"}},
                                   .has_threshold = true},
                                  {.name = "tcp",
                                   .events = {"connect", "accept", "close", "retransmit"},
                                   .fields = {{"local", kText, "LOCAL", 21},
                                              {"remote", kText, "REMOTE", 21},
                                              {"local_port"},
                                              {"remote_address", kText},
                                              {"remote_port"},
                                              {"sent_bytes", kNumber, "SENT", 9},
                                              {"received_bytes", kNumber, "RECEIVED", 9},
                                              {"duration_ns", kDuration, "TOOK", 9},
                                              {"errno", kText, "ERRNO"}}},
                                  {.name = "disk",
                                   .events = {"request"},
                                   .fields = {{"device", kText, "DEVICE", 8},
                                              {"operation", kText, "OPERATION", 9},
                                              {"sector", kNumber, "SECTOR", 11},
                                              {"bytes", kNumber, "BYTES", 8},
                                              {"duration_ns", kDuration, "TOOK", 9},
                                              {"error", kText, "ERROR"}},
                                   .has_threshold = true},
                                  {.name = "signal",
                                   .events = {"signal", "oom_kill"},
                                   .fields = {{"signal", kText, "SIGNAL", 9},
                                              {"sender_pid", kNumber, "FROM", 7},
                                              {"sender", kText, "SENDER"}},
                                   .has_failures = false}};
  return views;
}

}  // namespace

StatusOr<const WatchView*> FindWatchView(std::string_view name) {
  std::vector<std::string> names;
  for (const WatchView& view : WatchViews()) {
    if (view.name == name) return &view;
    names.emplace_back(view.name);
  }
  if (name.empty()) return Invalid("say what to watch: {}", fmt::join(names, ", "));
  return Invalid("cannot watch '{}', only {}{}", Printable(name), fmt::join(names, ", "),
                 DidYouMean(name, names));
}

}  // namespace tracerd::inline stream
