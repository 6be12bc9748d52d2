#include "client/web/hosts.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <future>
#include <mutex>

#include "client/connection/each_host.h"
#include "client/connection/patience.h"
#include "lib/base/unix_socket.h"

namespace tracerd::inline web {
namespace {

constexpr std::chrono::milliseconds kCheckInterval(100);

struct OneCall {
  size_t host = 0;
  std::unique_ptr<StreamCall> stream;
  std::atomic<bool> has_answered = false;
  std::atomic<bool> is_late = false;
};

Status ReadAnswers(OneCall& one, const HostsCall& call, std::mutex& mutex) {
  for (std::string bytes; one.stream->Read(bytes);) {
    one.has_answered = true;
    const std::lock_guard lock(mutex);
    RETURN_IF_ERROR(call.take(one.host, bytes));
  }
  const Status status = one.stream->Finish();
  if (absl::IsCancelled(status) && one.is_late) {
    return Failed("no answer in time; --timeout allows longer");
  }
  return call.may_find_nothing && absl::IsNotFound(status) ? OkStatus() : status;
}

}  // namespace

StatusOr<std::unique_ptr<Hosts>> Hosts::Connect(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const uint64_t patience_ns, PatienceNs(arguments));
  std::unique_ptr<Hosts> hosts(new Hosts(arguments, patience_ns));
  if (arguments.Has("host")) {
    ASSIGN_OR_RETURN(hosts->remote_, ConnectAll(arguments));
  } else {
    RETURN_IF_ERROR(hosts->ConnectLocal().status());
  }
  return hosts;
}

StatusOr<std::unique_ptr<Connection>> Hosts::ConnectLocal() const {
  // Root would get a private daemon, which has neither a past nor sessions.
  const char* from_environment = getenv("TRACERD_SOCKET");
  if (geteuid() == 0 &&
      arguments_.Text("socket", from_environment ? from_environment : "").empty() &&
      !ConnectUnix(kDefaultSocket).ok()) {
    return Failed("no daemon is listening on {}; start one with `systemctl start tracerd`",
                  kDefaultSocket);
  }
  return tracerd::Connect(arguments_);
}

StatusOr<std::vector<std::string>> Hosts::Call(const HostsCall& call,
                                               const IsAbandoned& is_abandoned) const {
  std::unique_ptr<Connection> local;
  if (remote_.empty()) {
    ASSIGN_OR_RETURN(local, ConnectLocal());
  }
  std::deque<OneCall> calls;
  for (size_t host = 0; host < size(); ++host) {
    if (!Matches(host, call.only_host)) continue;
    OneCall& one = calls.emplace_back();
    one.host = host;
    one.stream = (local ? local : remote_[host])->Stream(call.method, call.request);
  }
  if (calls.empty()) return NotFound("'{}' is not among the hosts of --host", call.only_host);

  std::mutex mutex;
  auto answers = std::async(std::launch::async, [&] {
    return OnEachHost(calls.size(), [&](size_t i) { return ReadAnswers(calls[i], call, mutex); });
  });
  const uint64_t deadline_ns = local ? kNever : NowNs() + patience_ns_;
  while (answers.wait_for(kCheckInterval) != std::future_status::ready) {
    const bool gives_up = is_abandoned();
    for (OneCall& one : calls) {
      if (!one.has_answered && NowNs() > deadline_ns) one.is_late = true;
      if (gives_up || one.is_late) one.stream->Cancel();
    }
  }
  if (is_abandoned()) return absl::CancelledError("nobody waits for the answer");

  const std::vector<Status> outcomes = answers.get();
  std::vector<std::string> notes;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (outcomes[i].ok()) continue;
    const Status failure =
        local ? outcomes[i] : WithContext(outcomes[i], remote_[calls[i].host]->host());
    notes.push_back("Left out " + MessageOf(failure));
    if (notes.size() == calls.size()) return failure;
  }
  return notes;
}

}  // namespace tracerd::inline web
