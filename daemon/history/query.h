// The two ways to read a history: a window's rows as a stream, and a timeline.
#pragma once

#include <functional>

#include "daemon/history/folder.h"
#include "daemon/history/stream_writer.h"
#include "daemon/policy/caller.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline history {

struct Query {
  const HistoryFolder& folder;
  const Caller& caller;
  uint64_t now_ns = 0;
  // Asked between two files.
  std::function<bool()> is_cancelled = [] { return false; };
  // A summed window whose files are larger comes from roll-ups.
  uint64_t max_exact_bytes = uint64_t{8} << 20;
};

Status ReadWindow(const Query& query, const v1::ReadHistoryRequest& request,
                  StreamWriter::Sink sink);

// Leaves the list of sessions to the caller.
StatusOr<v1::TimelineResponse> ReadTimeline(const Query& query, const v1::TimelineRequest& request);

}  // namespace tracerd::inline history
