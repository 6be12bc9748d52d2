// Loads BPF programs that are kept to a target and send records through bpf/channel/records.h, and
// hands those records out in time order:
//
//   ASSIGN_OR_RETURN(channel_, RecordChannel::Create(context, map_bytes));
//   object_ = name_bpf__open_opts(channel_->open_options());
//   RETURN_IF_ERROR(channel_->Load(object_->skeleton, object_->bss->channel, programs));
//   RETURN_IF_ERROR(channel_->filter().Follow());
#pragma once

#include <absl/functional/function_ref.h>

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "bpf/record_channel.h"
#include "daemon/kernel/bpf/relocation_types.h"
#include "daemon/kernel/bpf/target_filter.h"

namespace tracerd::inline bpf {

// Null stands for the tracepoint that the program's section names.
StatusOr<Fd> AttachToRawTracepoint(const bpf_program* program, const char* tracepoint = nullptr);

// The text in an array of the kernel's, such as a task's name.
template <typename Array>
std::string_view TextIn(const Array& array) {
  const char* text = reinterpret_cast<const char*>(&array);
  return {text, strnlen(text, sizeof(array))};
}

// Adds a row of a MakeTaskSchema, and fills in the fields before kFirstOwnField.
uint64_t* AddTaskRow(BatchBuilder& builder, BatchBuilder::TableId table, const record_head& head);

class RecordChannel {
 public:
  // How often to call Read, if no wakeup comes sooner.
  static constexpr uint64_t kReadPeriodNs = 100 * kMillisecond;

  // Takes the quota for its ring, and for `map_bytes` of the programs' other maps.
  static StatusOr<std::unique_ptr<RecordChannel>> Create(const SourceContext& context,
                                                         uint64_t map_bytes);
  ~RecordChannel();

  const bpf_object_open_opts* open_options() const { return types_.options(); }
  // Loads only `programs`. The skeleton must outlive the last Read.
  Status Load(bpf_object_skeleton* skeleton, record_channel& shared,
              std::vector<bpf_program*> programs);
  TargetFilter& filter() { return *filter_; }
  void AddWakeups(std::vector<int>& fds) const { fds.push_back(ring_buffer__epoll_fd(ring_)); }

  // Passes on the records up to about `until_ns`, each of which starts with a record_head, and adds
  // any loss to the builder. Returns false if the ring holds more of them.
  bool Read(uint64_t until_ns, absl::FunctionRef<void(std::string_view)> take);
  // Every record up to this time has been passed on, except those that come late.
  uint64_t watermark_ns() const { return reached_ns_; }
  // Some of the target's events have gone unseen by the programs.
  bool has_gaps() const { return reported_gaps_ != 0; }

 private:
  explicit RecordChannel(const SourceContext& context) : context_(context) {}
  static int Keep(void* self, void* data, size_t size);
  void ReportLosses(uint64_t until_ns);
  void NoteDetachment();

  const SourceContext context_;
  const RelocationTypes types_;
  Allowance memory_;
  Allowance fds_;
  std::unique_ptr<TargetFilter> filter_;
  uint64_t ring_bytes_ = 0;
  ring_buffer* ring_ = nullptr;
  const volatile record_channel* shared_ = nullptr;
  std::vector<bpf_program*> programs_;

  std::vector<std::string> waiting_;
  size_t new_bytes_ = 0;
  uint64_t reached_ns_ = 0;
  uint64_t reported_lost_ = 0;
  uint64_t reported_gaps_ = 0;
  uint64_t next_gap_check_ns_ = 0;
  bool noted_detachment_ = false;
};

}  // namespace tracerd::inline bpf
