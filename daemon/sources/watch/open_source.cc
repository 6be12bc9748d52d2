// The view open: the system calls that open a file by its path.
#include <fcntl.h>

#include "daemon/kernel/syscalls/constants.h"
#include "daemon/kernel/syscalls/syscall_reader.h"
#include "daemon/sources/watch/views.h"
#include "daemon/sources/watch/watch_rows.h"
#include "lib/stream/schema.h"
#include "lib/tracefmt/event_format.h"

namespace tracerd::sources::watch {
namespace {

const SyscallArgument* ArgumentOfType(const Syscall& call, std::string_view type) {
  const auto found = std::ranges::find(call.arguments, type, &SyscallArgument::type);
  return found == call.arguments.end() ? nullptr : &*found;
}

std::optional<uint32_t> FlagsOf(const SyscallRecord& record) {
  if (const SyscallArgument* flags = ArgumentOfType(*record.call, "open_flags")) {
    return record.arguments[flags->place];
  }
  const SyscallArgument* how = ArgumentOfType(*record.call, "open_how");
  if (how == nullptr) return O_WRONLY | O_CREAT | O_TRUNC;
  const Captured* start = record.Find(CAPTURE_FIXED, how->place);
  return start ? std::optional(LoadUnaligned<uint32_t>(start->bytes.data())) : std::nullopt;
}

class OpenSource final : public Source, private SyscallSink {
 public:
  OpenSource(BatchBuilder& builder, std::unique_ptr<SyscallReader> reader)
      : builder_(builder), rows_(builder), reader_(std::move(reader)) {}

  Status Start() override { return reader_->Start(); }
  Status Pause() override {
    reader_->Stop();
    return OkStatus();
  }
  void AddWakeups(std::vector<int>& fds) const override { reader_->AddWakeups(fds); }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    const uint64_t next_ns = reader_->Settle(reader_->Collect(now_ns), *this);
    builder_.Flush(reader_->watermark_ns());
    return next_ns;
  }

  void Stop(v1::Totals& /*totals*/) override {
    reader_->Stop();
    reader_->Settle(kNever, *this);
    builder_.Flush(NowNs());
  }

 private:
  void OnSyscall(const SyscallRecord& record) override {
    if (record.kind != SyscallRecord::kExit) return;
    const PerfSample& sample = record.sample;
    record_head head{
        .time_ns = sample.time_ns,
        .cpu = sample.cpu,
        .task = {static_cast<uint32_t>(sample.pid), static_cast<uint32_t>(sample.tid)}};
    SetComm(head.task, record.comm);
    const Captured* path = record.Find(CAPTURE_STRING, ArgumentOfType(*record.call, "path")->place);
    const std::optional<uint32_t> flags = FlagsOf(record);
    flags_.clear();
    open_flags_.Append(flags_, flags.value_or(0));
    const bool has_failed = record.result < 0;
    const std::string error = has_failed ? NameOfError(static_cast<int>(-record.result)).name : "";
    if (sample.late) builder_.CountLateRow();
    rows_.Write("open", head,
                {{"fd", static_cast<uint64_t>(record.result), !has_failed},
                 {"errno", error, has_failed},
                 {"duration_ns", sample.time_ns - record.entry_ns, record.entry_ns != 0},
                 {"flags", flags_, flags.has_value()},
                 {"path", path ? path->bytes : "", path != nullptr}});
    builder_.FlushIfFull();
  }
  void OnSyscallsLost(std::optional<uint64_t> count, uint64_t time_ns) override {
    builder_.AddLoss(kKernelStage, count, time_ns);
  }
  void OnNote(std::string_view code, std::string_view text) override {
    builder_.AddNote(code, text);
  }

  BatchBuilder& builder_;
  WatchRows rows_;
  const std::unique_ptr<SyscallReader> reader_;
  const Constants& open_flags_ = ConstantsOf("open_flags");
  std::string flags_;
};

}  // namespace

StatusOr<std::unique_ptr<Source>> MakeOpenSource(const SourceContext& context) {
  const v1::WatchSpec& spec = context.spec.watch();
  SyscallRequest request{.failed = spec.failed(), .slower_than_ns = spec.slower_than_ns()};
  for (const Syscall& call : AllSyscalls()) {
    if (call.name != "open" && call.name != "creat" && !call.name.starts_with("openat")) continue;
    std::vector<syscall_capture> captures = {{.kind = CAPTURE_STRING,
                                              .time = CAPTURE_AT_EXIT,
                                              .argument = ArgumentOfType(call, "path")->place,
                                              .limit = SYSCALL_MAX_CAPTURE_BYTES}};
    if (const SyscallArgument* how = ArgumentOfType(call, "open_how")) {
      captures.push_back({CAPTURE_FIXED, CAPTURE_AT_EXIT, how->place, 0, 0, sizeof(uint32_t)});
    }
    request.Add(call, SYSCALL_PAIR, captures);
  }
  ASSIGN_OR_RETURN(auto reader, SyscallReader::Open(context, std::move(request)));
  SetProperty(context.grant.mutable_properties(), "method", "bpf");
  SetProperty(context.grant.mutable_properties(), "buffer_bytes", reader->programs().ring_bytes());
  return std::make_unique<OpenSource>(context.builder, std::move(reader));
}

}  // namespace tracerd::sources::watch
