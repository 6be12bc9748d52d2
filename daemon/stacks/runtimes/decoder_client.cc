#include "daemon/stacks/runtimes/decoder_client.h"

#include <numeric>

#include "daemon/host/proc.h"
#include "daemon/host/spare_fds.h"
#include "daemon/policy/permissions.h"
#include "daemon/stacks/runtimes/young_processes.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kQuestionsPerRequest = 512;
constexpr size_t kMaxBytes = 16 * kMiB;
// Beyond this, a batch's questions get empty answers.
constexpr size_t kMaxReceivedBytes = 8 * kMiB;
constexpr size_t kMaxVersionBytes = 128;
// Each stall holds up the whole source, so one user is not given many.
constexpr int kMaxStalls = 2;

size_t BytesOf(const KnownAnswer& answer) {
  return sizeof(RuntimeQuestion) + sizeof(answer) + 4 * sizeof(void*) +
         answer.frames.size() * sizeof(CodeAddress) + answer.words.size() * sizeof(uint64_t);
}

std::string_view CureFor(const Status& status) {
  if (ErrnoOf(status) != EACCES && ErrnoOf(status) != EPERM) return "";
  return "; let the daemon keep CAP_SYS_PTRACE, and see `tracerctl doctor`";
}

}  // namespace

DecoderClient::DecoderClient(DecoderContext& context, std::string_view runtime,
                             SampledProcess process, CodeFileRef file, const Mapping& code)
    : context_(context),
      runtime_(runtime),
      process_(process),
      file_(std::move(file)),
      code_address_(std::midpoint(code.start, code.end)),
      code_offset_(code.FileOffset(code_address_)) {}

DecoderClient::~DecoderClient() {
  if (!helper_) return;
  helper_->Forget(key_);
  // From here on nobody would see the caller lose the right to the process.
  if (failure_.ok() && TaskExists(pid())) TakeMemoryAway();
}

// The helper closes the fd after each request, unless a target has taken it over. Only its end
// makes sure that the fd is gone.
void DecoderClient::TakeMemoryAway() {
  if (!helper_had_memory_ || PermissionsOf(context_.caller).see_other_tasks) return;
  const absl::MutexLock lock(&helper_->mutex());
  helper_->Stop();
}

Status DecoderClient::OpenMemory() {
  ASSIGN_OR_RETURN(OpenedMemory memory, process_.OpenMemory(context_.caller));
  if (context_.young.StartedSince(pid(), process_.seen_ns())) return NotFound("it has ended");
  if (!helper_ || memory.owner != memory_.owner) {
    if (helper_) helper_->Forget(key_);
    helper_ = HelperProcess::ForMemoryOf(memory.owner, context_.caller);
  }
  memory_ = std::move(memory);
  return OkStatus();
}

Status DecoderClient::CheckAccess() {
  RETURN_IF_ERROR(process_.CheckAccess(context_.caller));
  return memory_.fd.valid() ? OkStatus() : OpenMemory();
}

void DecoderClient::Recheck() {
  if (!std::exchange(asked_since_recheck_, false)) memory_.fd.Reset();
  if (!helper_ || !failure_.ok()) return;
  if (const Status allowed = process_.CheckAccess(context_.caller); !allowed.ok()) Fail(allowed);
}

void DecoderClient::Fail(const Status& status) {
  failure_ = status;
  memory_.fd.Reset();
  if (absl::IsNotFound(status)) return;
  TakeMemoryAway();
  if (absl::IsDeadlineExceeded(status)) ++context_.stalls[memory_.owner];
  NoteMissingNames(status);
}

void DecoderClient::NoteMissingNames(const Status& status) {
  context_.notes.Add(
      "runtime_unreadable",
      fmt::format("no {} names for {}: {}{}", runtime_, Printable(file_->record().path),
                  Printable(MessageOf(status)), CureFor(status)));
}

void DecoderClient::StartBatch() {
  for (const RuntimeQuestion& question : std::exchange(passing_, {})) {
    bytes_ -= BytesOf(answers_.extract(question).mapped());
  }
  received_bytes_ = 0;
  const uint64_t generation = context_.frames.generation();
  if (std::exchange(generation_, generation) != generation || bytes_ > kMaxBytes) {
    answers_.clear();
    queued_.clear();
    bytes_ = 0;
  }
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
  if (failure_.ok()) {
    if (const Status status = FetchAll(); !status.ok()) Fail(status);
  }
  if (!MayKeepOpen(memory_.fd.get())) memory_.fd.Reset();
  for (const RuntimeQuestion& question : std::exchange(queued_, {})) {
    KnownAnswer& answer = answers_[question];
    answer.is_pending = false;
    bytes_ += BytesOf(answer);
    if (!answer.lasts) passing_.push_back(question);
  }
}

Status DecoderClient::FetchAll() {
  const bool is_first_in_batch = received_bytes_ == 0;
  if (is_first_in_batch || !memory_.fd.valid()) RETURN_IF_ERROR(CheckAccess());
  if (context_.stalls[memory_.owner] >= kMaxStalls) {
    return Failed("other processes of uid {} have blocked reads of their memory", memory_.owner);
  }
  asked_since_recheck_ = true;
  context_.young.OnQuestions(pid(), memory_.born_ns, NowNs());
  std::span<const RuntimeQuestion> rest = queued_;
  while (!rest.empty() && received_bytes_ < kMaxReceivedBytes) {
    const auto some = rest.first(std::min(rest.size(), kQuestionsPerRequest));
    RETURN_IF_ERROR(Fetch(some));
    rest = rest.subspan(some.size());
  }
  return OkStatus();
}

Status DecoderClient::Fetch(std::span<const RuntimeQuestion> questions) {
  WireWriter request;
  request.Number(questions.size());
  for (const RuntimeQuestion& question : questions) {
    for (const uint64_t word : question) request.Number(word);
  }
  ASSIGN_OR_RETURN(const std::string reply, Call(request.bytes()));
  // The right may have been lost just before the read.
  if (Status allowed = process_.CheckAccess(context_.caller); !absl::IsNotFound(allowed)) {
    RETURN_IF_ERROR(allowed);
  }
  received_bytes_ += reply.size();
  WireReader in(reply);
  RuntimeAnswer answer;
  for (const RuntimeQuestion& question : questions) {
    Read(in, answer);
    if (!in.ok()) break;
    KnownAnswer& known = answers_[question];
    for (const ManagedFrame& frame : answer.frames) {
      known.frames.push_back(context_.frames.Add(runtime_, frame));
    }
    known.words = std::move(answer.words);
    known.lasts = answer.lasts;
  }
  const std::string_view version = in.Text().substr(0, kMaxVersionBytes);
  if (version_.empty() && !version.empty()) {
    version_ = version;
    context_.notes.Add("runtime_found", fmt::format("found {} in {}", Printable(version),
                                                    Printable(file_->record().path)));
  }
  return in.Finish();
}

StatusOr<std::string> DecoderClient::Call(std::string_view body) {
  const absl::MutexLock lock(&helper_->mutex());
  StatusOr<std::string> reply = CallOnce(body);
  // The helper may have been killed since the last request, so retry before blaming this process.
  if (absl::IsUnavailable(reply.status())) reply = CallOnce(body);
  // Only the daemon may conclude that the process has gone.
  return absl::IsNotFound(reply.status()) ? Failed("{}", MessageOf(reply.status())) : reply;
}

StatusOr<std::string> DecoderClient::CallOnce(std::string_view body) {
  if (helper_had_memory_) {
    StatusOr<std::string> reply = helper_->Call(kRuntimeRequest, key_, body, memory_.fd.get());
    if (reply.status().code() != kFileNotOpen) return reply;
  }
  WireWriter open;
  open.Text(runtime_).Number(code_address_).Number(code_offset_);
  RETURN_IF_ERROR(helper_->Call(kOpenRuntimeRequest, key_, open.bytes(), file_->fd()).status());
  helper_had_memory_ = true;
  return helper_->Call(kRuntimeRequest, key_, body, memory_.fd.get());
}

}  // namespace tracerd::inline stacks
