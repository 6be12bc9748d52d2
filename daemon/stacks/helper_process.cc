#include "daemon/stacks/helper_process.h"

#include <absl/time/clock.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "daemon/host/proc.h"
#include "daemon/host/settings.h"
#include "daemon/host/thread.h"
#include "daemon/policy/permissions.h"
#include "daemon/stacks/channel.h"
#include "daemon/stacks/reply.h"
#include "daemon/stacks/sandbox.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

namespace tracerd::inline stacks {
namespace {

constexpr uid_t kNobody = 65534;
constexpr uint64_t kRequestTimeoutNs = 20 * kSecond;
constexpr int kMeanwhilePeriodMs = 10;
constexpr int kLockPeriodMs = 2;
constexpr int kLookPeriodMs = 50;
// A helper that is found asleep this many times in a row is blocked, and not merely slow.
constexpr int kMaxLooksAsleep = 40;
constexpr int kDeathTimeoutMs = 500;
// Beyond this many pending keys, the helper is left to evict files by itself.
constexpr size_t kMaxForgotten = 1024;

StatusOr<pid_t> Spawn(std::vector<std::string> words, int socket) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, kHelperSocket);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  // In its own session the helper has no terminal, so it survives a Ctrl-C and names the last
  // samples.
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  char* no_environment[] = {nullptr};
  // A sanitizer learns from the environment where its reports go.
  char** const environment = kHasShadowMemory ? environ : no_environment;
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, arguments[0], &actions, &attributes, arguments.data(), environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return ErrnoError(error, "cannot run {}", words[0]);
  return pid;
}

bool BecomesReadable(int fd, int timeout_ms) {
  pollfd waiting{.fd = fd, .events = POLLIN};
  return poll(&waiting, 1, timeout_ms) > 0;
}

// A target can make a read of its memory block for ever, as by mapping a file that FUSE serves.
Status WaitUnlessBlocked(pid_t helper, int socket, uint64_t deadline_ns) {
  for (int asleep = 0; NowNs() < deadline_ns && !BecomesReadable(socket, kLookPeriodMs);) {
    asleep = ReadTaskStatus(helper).value_or(TaskStatus()).state == 'R' ? 0 : asleep + 1;
    if (asleep == kMaxLooksAsleep) {
      return absl::DeadlineExceededError("a read of the process's memory blocked");
    }
  }
  return OkStatus();
}

bool DiesSoon(pid_t child) {
  const Fd process(static_cast<int>(syscall(SYS_pidfd_open, child, 0)));
  return BecomesReadable(process.get(), kDeathTimeoutMs);
}

Status HelperFailure(const Status& cause) {
  const std::string message = "the symbol helper failed: " + MessageOf(cause);
  return absl::IsDeadlineExceeded(cause) ? absl::DeadlineExceededError(message)
                                         : absl::UnavailableError(message);
}

}  // namespace

std::shared_ptr<HelperProcess> HelperProcess::For(const Caller& caller) {
  return Shared(caller, Job::kFiles);
}

std::shared_ptr<HelperProcess> HelperProcess::ForSlowNames(const Caller& caller) {
  return Shared(caller, Job::kSlowNames);
}

std::shared_ptr<HelperProcess> HelperProcess::ForMemoryOf(uid_t owner, const Caller& caller) {
  return Shared(caller, Job::kMemory, owner);
}

std::shared_ptr<HelperProcess> HelperProcess::Shared(const Caller& caller, Job job,
                                                     uid_t memory_owner) {
  using Key = std::tuple<uid_t, gid_t, Permissions, Job, uid_t>;
  ABSL_CONST_INIT static absl::Mutex mutex(absl::kConstInit);
  static auto& helpers = *new std::map<Key, std::weak_ptr<HelperProcess>>;
  const absl::MutexLock lock(&mutex);
  std::erase_if(helpers, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<HelperProcess>& known =
      helpers[{caller.uid, caller.gid, PermissionsOf(caller), job, memory_owner}];
  std::shared_ptr<HelperProcess> helper = known.lock();
  if (!helper) {
    // Never the target's uid: its owner could then stop the helper, and hold up another's session.
    const bool is_root = caller.uid == 0;
    helper = std::make_shared<HelperProcess>(is_root ? kNobody : caller.uid,
                                             is_root || caller.gid == 0 ? kNobody : caller.gid,
                                             job == Job::kMemory);
    known = helper;
  }
  return helper;
}

StatusOr<std::string> HelperProcess::FindProgram() {
  const std::string directory = ProgramDirectory();
  for (const char* place : {"/tracerd-symbols", "/../libexec/tracerd/tracerd-symbols"}) {
    if (access((directory + place).c_str(), X_OK) == 0) return directory + place;
  }
  return NotFound("tracerd-symbols is neither in {0} nor in {0}/../libexec/tracerd",
                  Printable(directory));
}

HelperProcess::~HelperProcess() {
  const absl::MutexLock lock(&mutex_);
  if (kHasShadowMemory && pid_ != 0) {
    // LeakSanitizer runs only if the helper exits by itself.
    shutdown(socket_.get(), SHUT_WR);
    ReceiveHelperMessage(socket_.get(), nullptr, NowNs() + kRequestTimeoutNs).IgnoreError();
  }
  Stop();
}

Status HelperProcess::Start() {
  ASSIGN_OR_RETURN(const std::string program, FindProgram());
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return ErrnoError(errno, "cannot make a socket");
  }
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  ASSIGN_OR_RETURN(pid_, Spawn({program, std::to_string(uid_), std::to_string(gid_),
                                std::to_string(GetSettings().symbol_cache_bytes)},
                               theirs.get()));
  socket_ = std::move(ours);
  return OkStatus();
}

void HelperProcess::Stop() {
  if (pid_ == 0) return;
  socket_.Reset();
  if (kill(pid_, SIGKILL) == 0 && DiesSoon(pid_)) {
    TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  } else {
    // Some reads cannot be interrupted. And without CAP_KILL, the helper exits only when it sees
    // the socket close, unless its user has stopped it.
    const auto reap = [pid = pid_] { TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0)); };
    StartDetachedThread("reap", reap).IgnoreError();
  }
  pid_ = 0;
}

void HelperProcess::Lock(const Meanwhile& meanwhile) {
  if (!meanwhile) return mutex_.Lock();
  // A session with many requests would otherwise take the lock again before another tries it.
  for (bool gives_way = waiting_++ > 0;; gives_way = false) {
    if (!gives_way && mutex_.TryLock()) break;
    meanwhile();
    absl::SleepFor(absl::Milliseconds(kLockPeriodMs));
  }
  --waiting_;
}

StatusOr<std::string> HelperProcess::Exchange(std::string_view request, int fd,
                                              const Meanwhile& meanwhile) {
  if (pid_ == 0) RETURN_IF_ERROR(Start());
  const uint64_t deadline_ns = NowNs() + kRequestTimeoutNs;
  RETURN_IF_ERROR(SendHelperMessage(socket_.get(), request, fd, deadline_ns));
  if (reads_memory_) RETURN_IF_ERROR(WaitUnlessBlocked(pid_, socket_.get(), deadline_ns));
  while (meanwhile && NowNs() < deadline_ns &&
         !BecomesReadable(socket_.get(), kMeanwhilePeriodMs)) {
    meanwhile();
  }
  return ReceiveHelperMessage(socket_.get(), nullptr, deadline_ns);
}

StatusOr<std::string> HelperProcess::Call(std::string_view name, uint64_t file_key,
                                          std::string_view body, int fd,
                                          const Meanwhile& meanwhile) {
  WireWriter request;
  request.Text(name).Number(file_key);
  {
    const absl::MutexLock lock(&forgotten_mutex_);
    request.Number(forgotten_.size());
    for (const uint64_t key : std::exchange(forgotten_, {})) request.Number(key);
  }
  const StatusOr<std::string> reply = Exchange(request.Text(body).bytes(), fd, meanwhile);
  Status failure = reply.status();
  if (reply.ok()) {
    WireReader in(*reply);
    StatusOr<std::string> answer = ReadReply(in);
    failure = in.Finish();
    if (failure.ok()) return answer;
  }
  Log(LogLevel::kWarning, "the symbol helper of uid {} failed: {}", uid_, MessageOf(failure));
  Stop();
  return HelperFailure(failure);
}

void HelperProcess::Forget(uint64_t file_key) {
  const absl::MutexLock lock(&forgotten_mutex_);
  if (forgotten_.size() < kMaxForgotten) forgotten_.push_back(file_key);
}

}  // namespace tracerd::inline stacks
