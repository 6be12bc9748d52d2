// Reads one stream from each host into a pipeline, and minds Ctrl-C, slow hosts and the status
// line.
#pragma once

#include "client/connection/connection.h"
#include "client/reports/pipeline.h"

namespace tracerd::inline commands {

struct FollowRequest {
  const std::vector<std::unique_ptr<Connection>>& connections;
  // "Run" or "Watch".
  std::string method;
  const google::protobuf::Message& request;
  Pipeline& pipeline;
  size_t first_stream = 0;
  // For remote hosts; see PatienceNs.
  uint64_t patience_ns = 0;
  // When the streams should end by themselves, counted from their headers; 0 if they need not.
  uint64_t duration_ns = 0;
  // Called once, when the first session is armed.
  std::function<Status()> on_header;
  // If set, the session is stopped when this process exits.
  pid_t stop_with_pid = 0;
  // If set, it acts as if interrupted after this long.
  uint64_t leave_after_ns = 0;
  // For "Watch": ends each session's measuring as soon as its stream has begun. A detached one
  // stays.
  bool ends_sessions = false;
};

struct FollowResult {
  // For each host.
  std::vector<Status> outcomes;
  // Writing the results failed, or on_header did.
  Status failure;
  bool interrupted = false;
};

// Ctrl-C stops a session that "Run" started and reads on to its summary; it only leaves a "Watch".
// A second one gives up at once.
FollowResult Follow(const FollowRequest& request);

// Also finishes the pipeline, and gives the exit status.
StatusOr<int> FollowToTheEnd(const FollowRequest& request);

}  // namespace tracerd::inline commands
