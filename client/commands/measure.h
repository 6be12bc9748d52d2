// What the verbs that measure share: targets, the command, the session, outputs and exit status.
#pragma once

#include "client/cli/verb.h"
#include "client/connection/connection.h"
#include "lib/base/output.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline commands {

// Sees the stream, and then adds files to its recordings.
class Archiver : public Consumer {
 public:
  virtual std::vector<v1::ArchivedFile> TakeFiles() = 0;
};

struct Measurement {
  // With its sources. The target, duration, buffers and name are added from the arguments.
  v1::SessionSpec spec;
  // Run the COMMAND this many times, each as a stream of its own.
  size_t repeats = 1;
  // False for a verb that needs no TARGET, such as `bpf`.
  bool needs_target = true;
  // Without a TARGET, it is the whole host.
  bool host_by_default = false;
  Archiver* archiver = nullptr;
  // If set, it makes what stdout shows, in place of the reports.
  std::function<std::unique_ptr<Consumer>(Output&, Connection& first_host)> make_view;
};

// The target, --duration, --buffer-size, --detach, --print-spec, and ReportOptions(sources).
std::vector<Option> MeasureOptions(const std::vector<v1::SourceSpec::KindCase>& sources);

StatusOr<int> Measure(const Arguments& arguments, Measurement measurement);

}  // namespace tracerd::inline commands
