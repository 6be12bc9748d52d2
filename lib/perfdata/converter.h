// Turns a perf.data file into the stream that a session would have given, so that every report
// reads it.
#pragma once

#include <functional>

#include "lib/base/fd.h"
#include "lib/perfdata/local_code.h"
#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline perfdata {

// The stage of the losses that the file records.
inline constexpr std::string_view kPerfStage = "perf";

enum class TracepointRows {
  // With their fields, as `trace` gives them.
  kEvents,
  // With their whole stacks, as `profile -e` gives them.
  kSamples,
};

using TakeMessage = std::function<Status(const v1::StreamMessage& message)>;

// `fd` is a file, a pipe or a directory. A file that is cut or damaged after its header gives what
// it has, with a note; `name` is for that.
Status ConvertPerfData(Fd fd, std::string_view name, LocalCode& code, TracepointRows tracepoints,
                       const TakeMessage& take);

}  // namespace tracerd::inline perfdata
