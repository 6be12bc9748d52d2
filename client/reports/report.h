// A family of reports on some kinds of source. Each registers itself from its file in
// client/reports, and so serves its own verb, `run`, `report` and `session attach` alike:
//
//   const Registered<ReportKind> kCounters({.name = "counters", ...});
//
// A report writes only its own rows. The JSON lines for the header, notes, losses and the summary
// are written around it, and for other formats those go to stderr.
#pragma once

#include <functional>
#include <memory>

#include "client/cli/arguments.h"
#include "client/reports/grouping.h"
#include "lib/base/output.h"
#include "lib/base/registry.h"
#include "lib/formats/format.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline reports {

// All that it refers to outlives the consumer.
struct ReportRequest {
  const Arguments& arguments;
  const v1::SessionSpec& spec;
  // One of the kind's formats.
  Format format;
  // One of the kind's views, or "" if --view was not given.
  std::string view;
  // Flushed after each batch, and after Finish.
  Output& out;
  // The streams are from several hosts.
  bool many_hosts = false;
  // Hosts, or repeats of a command.
  size_t streams = 1;
  // The streams come from a file, and not from a daemon.
  bool is_recording = false;
  // MakeReports fills it in.
  Grouping by;
};

struct ReportKind {
  std::string name;
  // It is made when the spec has one of these, and it has the format and view that were asked for.
  std::vector<v1::SourceSpec::KindCase> sources;
  Formats formats;
  std::vector<std::string> views;
  // The keys that --by takes.
  std::vector<std::string> by;
  // What shapes the report and not the measurement; --view, --by, --format and -o are there
  // already.
  std::vector<Option> options;
  // Called before the session starts, so that wrong options cost nothing.
  std::function<StatusOr<std::unique_ptr<Consumer>>(const ReportRequest&)> make;
};

// --view, --by, --format, -o, -v and the options of the kinds that report on `sources`; all, if
// empty.
std::vector<Option> ReportOptions(const std::vector<v1::SourceSpec::KindCase>& sources = {});

}  // namespace tracerd::inline reports
