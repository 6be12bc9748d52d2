#include "daemon/stacks/runtimes/runtime_capture.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "daemon/host/proc.h"
#include "daemon/kernel/bpf/kernel_offsets.h"
#include "daemon/kernel/perf/sample_hook.h"
#include "lib/base/text.h"

// The skeleton uses struct kernel_offsets without including it.
#include "bpf/runtime_capture.skel.h"

namespace tracerd::inline stacks {
namespace {

StatusOr<capture_key> ReadKey(pid_t pid) {
  constexpr size_t kStartCodeAfterName = 23;
  const std::string text =
      ReadFile(fmt::format("/proc/{}/stat", ThreadWithFiles(pid))).value_or("");
  const auto words = Words(std::string_view(text).substr(text.rfind(')') + 1));
  const auto number = [&words](size_t index) {
    index += kStartCodeAfterName;
    return index < words.size() ? ParseInteger<uint64_t>(words[index]).value_or(0) : 0;
  };
  const capture_key key{number(0), number(1), number(2)};
  if (key.start_code == 0 || key.start_stack == 0) return NotFound("process {} has gone", pid);
  return key;
}

}  // namespace

RuntimeCapture::~RuntimeCapture() { runtime_capture_bpf__destroy(object_); }

Status RuntimeCapture::Load() {
  if (hook_ == nullptr) {
    return Unsupported("its frames cannot be captured at this kind of event");
  }
  if (!hook_->failure().ok()) return Unsupported("{}", MessageOf(hook_->failure()));
  object_ = runtime_capture_bpf__open();
  if (object_ == nullptr) return ErrnoError(errno, "cannot open a BPF program");
  ASSIGN_OR_RETURN(object_->rodata->offsets, FindKernelOffsets());
  object_->rodata->own_tasks_only = only_uid_.has_value();
  object_->rodata->caller_uid = only_uid_.value_or(0);
  object_->rodata->has_user_registers =
      libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_task_pt_regs, nullptr) == 1;
  const std::pair<SampleHook::Place, bpf_program*> programs[] = {
      {SampleHook::kSamplingEvent, object_->progs.tracerd_frames},
      {SampleHook::kSystemCall, object_->progs.tracerd_call_frames},
      {SampleHook::kUprobe, object_->progs.tracerd_hit_frames},
      {SampleHook::kTracepoint, object_->progs.tracerd_late_frames},
      {SampleHook::kRawSystemCall, object_->progs.tracerd_raw_frames}};
  for (const auto& [place, program] : programs) {
    bpf_program__set_autoload(program, hook_->Serves(place));
  }
  int error = 0;
  for (const auto& [map, fd] : {std::pair{object_->maps.outputs, hook_->outputs_fd()},
                                {object_->maps.call_records, hook_->call_ring_fd()}}) {
    if (fd >= 0 && error == 0) error = bpf_map__reuse_fd(map, fd);
  }
  if (error == 0) error = runtime_capture_bpf__load(object_);
  if (error != 0) {
    return Unsupported("the kernel refuses the BPF program that captures frames: {}",
                       std::generic_category().message(-error));
  }
  for (const auto& [place, program] : programs) {
    if (!hook_->Serves(place)) continue;
    ASSIGN_OR_RETURN(Fd fd, Duplicate(bpf_program__fd(program)));
    RETURN_IF_ERROR(hook_->SetProgram(place, std::move(fd)));
  }
  return OkStatus();
}

const Status& RuntimeCapture::Prepare() {
  if (!loaded_) loaded_ = Load();
  return *loaded_;
}

Status RuntimeCapture::Add(pid_t pid, const CaptureRequest& request) {
  capture_process process{.runtime = request.runtime};
  if (request.settings.size() > std::size(process.settings)) return Corrupt("too many settings");
  std::ranges::copy(request.settings, process.settings);
  RETURN_IF_ERROR(Prepare());
  ASSIGN_OR_RETURN(const capture_key key, ReadKey(pid));
  const int error =
      bpf_map_update_elem(bpf_map__fd(object_->maps.processes), &key, &process, BPF_ANY);
  return error == 0 ? OkStatus() : ErrnoError(-error, "cannot add a process to a BPF map");
}

}  // namespace tracerd::inline stacks
