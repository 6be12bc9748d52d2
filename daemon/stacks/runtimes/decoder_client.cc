#include "daemon/stacks/runtimes/decoder_client.h"

#include <numeric>

#include "daemon/host/proc.h"
#include "daemon/policy/access.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kQuestionsPerRequest = 512;
constexpr size_t kMaxAnswers = 131072;

}  // namespace

DecoderClient::DecoderClient(const Caller& caller, ManagedFrames& frames, std::string_view runtime,
                             pid_t pid, CodeFileRef file, const Mapping& code)
    : caller_(caller),
      frames_(frames),
      runtime_(runtime),
      pid_(pid),
      file_(std::move(file)),
      code_address_(std::midpoint(code.start, code.end)),
      code_offset_(code.FileOffset(code_address_)) {
  failure_ = OpenMemory();
}

DecoderClient::~DecoderClient() {
  if (helper_) helper_->Forget(key_);
}

// The fd stays with the address space that it was opened on, so after an exec it reads nothing.
Status DecoderClient::OpenMemory() {
  ASSIGN_OR_RETURN(const TaskStatus status, ReadTaskStatus(pid_));
  owner_ = status.uids[1];
  RETURN_IF_ERROR(MayTrace(caller_, pid_));
  ASSIGN_OR_RETURN(memory_, Open(fmt::format("/proc/{}/mem", pid_)));
  helper_ = HelperProcess::ForMemoryOf(owner_, caller_);
  return OkStatus();
}

// The helper closes the fd after each request, unless a target has taken it over. So it is ended
// when the caller loses the right to a process that still runs.
Status DecoderClient::CheckAccess() {
  Status allowed = MayTrace(caller_, pid_);
  if (!allowed.ok() && !absl::IsNotFound(allowed)) {
    const absl::MutexLock lock(&helper_->mutex());
    helper_->Stop();
  }
  return allowed;
}

void DecoderClient::StartBatch() {
  for (const RuntimeQuestion& question : passing_) answers_.erase(question);
  passing_.clear();
  if (generation_ != frames_.generation() || answers_.size() > kMaxAnswers) answers_.clear();
  generation_ = frames_.generation();
}

const KnownAnswer* DecoderClient::Find(const RuntimeQuestion& question) {
  const auto [entry, is_new] = answers_.try_emplace(question);
  if (is_new) queued_.push_back(question);
  return entry->second.is_pending ? nullptr : &entry->second;
}

const KnownAnswer& DecoderClient::Get(const RuntimeQuestion& question) {
  if (const KnownAnswer* answer = Find(question)) return *answer;
  FetchQueued();
  return answers_[question];
}

void DecoderClient::FetchQueued() {
  if (queued_.empty()) return;
  if (failure_.ok()) failure_ = CheckAccess();
  for (std::span<const RuntimeQuestion> rest = queued_; !rest.empty() && failure_.ok();) {
    const auto some = rest.first(std::min(rest.size(), kQuestionsPerRequest));
    failure_ = Fetch(some);
    rest = rest.subspan(some.size());
  }
  if (!failure_.ok()) memory_.Reset();
  for (const RuntimeQuestion& question : std::exchange(queued_, {})) {
    KnownAnswer& answer = answers_[question];
    answer.is_pending = false;
    if (!answer.lasts) passing_.push_back(question);
  }
}

Status DecoderClient::Fetch(std::span<const RuntimeQuestion> questions) {
  WireWriter request;
  request.Number(questions.size());
  for (const RuntimeQuestion& question : questions) {
    for (const uint64_t word : question) request.Number(word);
  }
  ASSIGN_OR_RETURN(const std::string reply, Call(request.bytes()));
  WireReader in(reply);
  RuntimeAnswer answer;
  for (const RuntimeQuestion& question : questions) {
    Read(in, answer);
    if (!in.ok()) break;
    KnownAnswer& known = answers_[question];
    for (const ManagedFrame& frame : answer.frames) {
      known.frames.push_back(frames_.Add(runtime_, frame));
    }
    known.words = std::move(answer.words);
    known.lasts = answer.lasts;
  }
  return in.Finish();
}

StatusOr<std::string> DecoderClient::Call(std::string_view body) {
  const absl::MutexLock lock(&helper_->mutex());
  StatusOr<std::string> reply = helper_->Call(kRuntimeRequest, key_, body, memory_.get());
  if (reply.status().code() != kFileNotOpen) return reply;
  WireWriter open;
  open.Text(runtime_).Number(code_address_).Number(code_offset_);
  RETURN_IF_ERROR(helper_->Call(kOpenRuntimeRequest, key_, open.bytes(), file_->fd()).status());
  return helper_->Call(kRuntimeRequest, key_, body, memory_.get());
}

}  // namespace tracerd::inline stacks
