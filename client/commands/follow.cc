#include "client/commands/follow.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>
#include <thread>

#include "client/cli/terminal.h"
#include "client/commands/interrupts.h"
#include "client/connection/each_host.h"
#include "lib/base/units.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {
namespace {

constexpr uint64_t kTickNs = 250 * kMillisecond;

struct HostStream {
  Connection* connection;
  size_t index;
  std::unique_ptr<StreamCall> call;
  // Each is 0 until known. They are atomic since the reader may hold the lock for as long as the
  // output blocks.
  std::atomic<uint64_t> session_id = 0;
  std::atomic<uint64_t> header_ns = 0;
  std::atomic<uint64_t> waiting_since_ns = 0;
  std::atomic<bool> given_up = false;
  std::atomic<bool> ended = false;
  Status outcome;
  Status stop_outcome;
  std::jthread reader;
  std::jthread stopper;
};

class Follower {
 public:
  explicit Follower(const FollowRequest& request) : request_(request) {}

  FollowResult Run() {
    const pid_t pid = request_.stop_with_pid;
    const Fd command(pid == 0 ? -1 : static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    for (const auto& connection : request_.connections) {
      HostStream& stream = streams_.emplace_back();
      stream.connection = connection.get();
      stream.index = request_.first_stream + streams_.size() - 1;
      stream.call = connection->Stream(request_.method, request_.request);
    }
    for (HostStream& stream : streams_)
      stream.reader = std::jthread([this, &stream] { Read(stream); });
    while (!std::all_of(streams_.begin(), streams_.end(),
                        [](const HostStream& one) { return one.ended.load(); })) {
      pollfd fds[] = {{.fd = catcher_.wakeup(), .events = POLLIN},
                      {.fd = command_exited_ ? -1 : command.get(), .events = POLLIN}};
      const bool ticked = poll(fds, std::size(fds), kTickNs / kMillisecond) == 0;
      command_exited_ = command_exited_ || fds[1].revents != 0;
      eventfd_t ignored = 0;
      eventfd_read(catcher_.wakeup(), &ignored);
      for (HostStream& stream : streams_) Mind(stream);
      if (ticked) ShowProgress();
    }
    HideStatusLine();
    FollowResult result{.failure = failure_, .interrupted = Interrupts() > 0};
    for (HostStream& stream : streams_) {
      if (request_.ends_sessions) FinishStopping(stream);
      result.outcomes.push_back(stream.outcome);
    }
    streams_.clear();
    return result;
  }

 private:
  void Read(HostStream& stream) {
    for (std::string message; stream.waiting_since_ns = NowNs(), stream.call->Read(message);) {
      stream.waiting_since_ns = 0;
      const std::lock_guard lock(mutex_);
      if (failure_.ok()) Take(stream, message);
    }
    stream.waiting_since_ns = 0;
    const Status status = stream.call->Finish();
    {
      const std::lock_guard lock(mutex_);
      stream.outcome = Judge(stream, status);
      if (failure_.ok())
        failure_ = request_.pipeline.Abandon(stream.index, stream.outcome.ok() ? "left" : "cut");
    }
    stream.ended = true;
    eventfd_write(catcher_.wakeup(), 1);
  }

  void Take(HostStream& stream, const std::string& message) {
    // The command will never be let go, so its empty session is no part of the results.
    if (request_.on_header && !had_header_ && Interrupts() > 0) return;
    failure_ = request_.pipeline.Add(stream.index, message,
                                     streams_.size() > 1 ? stream.connection->host() : "");
    if (failure_.ok() && stream.header_ns == 0) {
      stream.session_id = request_.pipeline.progress(stream.index).session_id;
      stream.header_ns = NowNs();
      if (request_.ends_sessions) eventfd_write(catcher_.wakeup(), 1);
      if (request_.on_header && !std::exchange(had_header_, true)) failure_ = request_.on_header();
    }
    if (failure_.ok()) return;
    for (HostStream& other : streams_) other.call->Cancel();
  }

  Status Judge(const HostStream& stream, const Status& status) const {
    if (const auto& summary = request_.pipeline.progress(stream.index).summary) {
      return summary->reason() == "error" ? Failed("{}", summary->detail()) : OkStatus();
    }
    if (stream.given_up)
      return Failed("no answer for {}; --timeout allows longer",
                    FormatDuration(request_.patience_ns));
    if (!status.ok() && !absl::IsCancelled(status)) return status;
    if (Interrupts() == 0) return Failed("the stream ended without its summary");
    if (request_.method == "Run" && Interrupts() > 1) {
      return Failed("interrupted twice, before the whole result had come");
    }
    return OkStatus();
  }

  void Mind(HostStream& stream) {
    const uint64_t now_ns = NowNs();
    if (request_.leave_after_ns != 0 && now_ns - start_ns_ >= request_.leave_after_ns)
      InterruptOnce();
    if (Interrupts() > 0 && interrupted_ns_ == kNever) interrupted_ns_ = now_ns;
    if (stream.ended) return;
    const bool can_stop = request_.method == "Run" && stream.header_ns != 0;
    if (Interrupts() > 1 || (Interrupts() == 1 && !can_stop)) {
      stream.call->Cancel();
    } else if ((Interrupts() == 1 || command_exited_) && can_stop && !stream.stopper.joinable()) {
      // The stream brings the outcome, so this call's own does not matter.
      stream.stopper = std::jthread([this, &stream] { Stop(stream).IgnoreError(); });
    }

    if (request_.ends_sessions && stream.header_ns != 0 && !stream.stopper.joinable()) {
      stream.stopper = std::jthread([this, &stream] {
        if (!(stream.stop_outcome = Stop(stream)).ok()) stream.call->Cancel();
      });
    }

    const uint64_t header_ns = stream.header_ns;
    const uint64_t end_ns = request_.duration_ns == 0 ? kNever : header_ns + request_.duration_ns;
    const uint64_t due_ns = header_ns == 0 ? 0 : std::min(end_ns, interrupted_ns_);
    const uint64_t waiting_since_ns = stream.waiting_since_ns;
    const uint64_t owed_since_ns = std::max(due_ns, waiting_since_ns);
    if (!stream.connection->host().empty() && waiting_since_ns != 0 && now_ns > owed_since_ns &&
        now_ns - owed_since_ns > request_.patience_ns) {
      stream.given_up = true;
      stream.call->Cancel();
    }
  }

  static void FinishStopping(HostStream& stream) {
    if (stream.stopper.joinable()) stream.stopper.join();
    if (!stream.stop_outcome.ok()) stream.outcome = stream.stop_outcome;
  }

  Status Stop(const HostStream& stream) const {
    v1::ControlRequest request;
    request.set_session(std::to_string(stream.session_id));
    request.set_action(v1::ControlRequest::STOP);
    if (request_.ends_sessions) request.set_disposal(v1::ControlRequest::KEEP);
    v1::ControlResponse response;
    const Status status = stream.connection->Call("Control", request, response);
    // Somebody else was quicker.
    return absl::IsNotFound(status) ? OkStatus() : status;
  }

  void ShowProgress() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    uint64_t rows = 0;
    uint64_t lost = 0;
    for (const HostStream& stream : streams_) {
      rows += request_.pipeline.progress(stream.index).rows;
      lost += request_.pipeline.progress(stream.index).lost;
    }
    ShowStatusLine(fmt::format(
        "{:.1f} s: {} rows, {} lost; {}", static_cast<double>(NowNs() - start_ns_) / kSecond,
        FormatCount(rows), FormatCount(lost), Interrupts() > 0 ? "stopping" : "Ctrl-C stops"));
  }

  const FollowRequest& request_;
  const uint64_t start_ns_ = NowNs();
  const InterruptCatcher catcher_;
  uint64_t interrupted_ns_ = kNever;
  bool command_exited_ = false;
  // Guards the pipeline and the two below.
  std::mutex mutex_;
  Status failure_;
  bool had_header_ = false;
  std::deque<HostStream> streams_;
};

}  // namespace

FollowResult Follow(const FollowRequest& request) { return Follower(request).Run(); }

StatusOr<int> FollowToTheEnd(const FollowRequest& request) {
  // Ctrl-C may come just after the session has ended by itself, while the result is being written.
  InterruptCatcher().KeepUntilExit();
  const FollowResult result = Follow(request);
  RETURN_IF_ERROR(result.failure);
  RETURN_IF_ERROR(request.pipeline.Finish());
  return JudgeHosts(request.connections, result.outcomes);
}

}  // namespace tracerd::inline commands
