// A recording that can be read again and again, by several threads: a file, or daemons' answers.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/web/hosts.h"
#include "lib/base/fd.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline web {

class HeldRecording {
 public:
  // A pipe is read to its end. `name` is for messages.
  static StatusOr<HeldRecording> OfFile(const std::string& path, std::string name);
  // What the hosts answer to a call that gives a session's stream. `call.take` is not used.
  static StatusOr<HeldRecording> OfCall(const Hosts& hosts, HostsCall call,
                                        const IsAbandoned& is_abandoned);

  // Returns why the recording ended early, or "". The rows of `why` come as samples.
  StatusOr<std::string> Replay(Consumer& consumer, const IsAbandoned& is_abandoned) const;
  // The bytes of a recording of only that time.
  StatusOr<std::string> Cut(WallRange range, const IsAbandoned& is_abandoned) const;
  StatusOr<std::string> Contents() const;

  // It changes when the file does, as when it is still being recorded.
  std::string Version() const;
  bool is_file() const { return is_file_; }
  // About hosts that failed.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  using Visit = std::function<Status(uint32_t stream, v1::StreamMessage&)>;

  HeldRecording(Fd file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  std::string path() const;
  // `visit` gets each message after `consumer` has.
  StatusOr<std::string> Read(Consumer& consumer, const Visit& visit,
                             const IsAbandoned& is_abandoned) const;

  Fd file_;
  std::string name_;
  bool is_file_ = true;
  std::vector<std::string> notes_;
};

// A time of the stream's host, since the Unix epoch.
uint64_t WallNs(const v1::Header& header, uint64_t time_ns);

}  // namespace tracerd::inline web
