// Lets the verbs that read recordings read perf's files too.
#pragma once

#include "client/reports/symbols/binary_finder.h"
#include "lib/perfdata/converter.h"

namespace tracerd::inline reports::inline perf_files {

// A recording to read, for as long as this object lives.
struct RecordingInput {
  std::string path;
  // The recording in memory, if it was made from a perf.data file.
  Fd converted;
};

// `path` names a recording or a perf.data file; "-" is stdin.
StatusOr<RecordingInput> OpenAsRecording(const std::string& path, BinaryFinder& finder,
                                         TracepointRows tracepoints);

// Events, unless `arguments` ask for a view or a format that only a profile has.
TracepointRows TracepointRowsFor(const Arguments& arguments);

}  // namespace tracerd::inline reports::inline perf_files
