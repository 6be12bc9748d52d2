#include "daemon/sources/waits/wait_writer.h"

#include <cstring>

#include "daemon/kernel/waits/wait_samples.h"
#include "lib/stream/late_names.h"
#include "lib/stream/wait_rows.h"

namespace tracerd::sources::waits {

static_assert(kActivityNames.size() == WAIT_STATES && kWaitReasonNames.size() == WAIT_REASONS);

// The object's name and then its detail follow it.
struct WaitWriter::Packed {
  enum { kWait, kWaker, kTimes } kind;
  wait_record wait;
  bool open;
  size_t name_bytes;
};

WaitWriter::WaitWriter(BatchBuilder& builder)
    : builder_(builder),
      times_table_(builder.AddTable(MakeThreadTimeSchema())),
      waits_(builder.AddTable(MakeWaitSchema())),
      wakeups_(builder.AddTable(MakeWakeupSchema())),
      late_names_(builder.AddTable(MakeSchema(
          kLateNameType, "", {{"frame", v1::Field::FRAME}, {"named", v1::Field::FRAME}}))) {}

std::string_view WaitWriter::Pack(const Packed& packed, const WaitObject& object) {
  return packed_.assign(reinterpret_cast<const char*>(&packed), sizeof(packed))
      .append(object.name)
      .append(object.detail);
}

std::string_view WaitWriter::PackWait(const wait_record& wait, bool open,
                                      const WaitObject& object) {
  return Pack({Packed::kWait, wait, open, object.name.size()}, object);
}

std::string_view WaitWriter::PackWaker(pid_t woken_tid) {
  return Pack({Packed::kWaker, {.other = {.tid = static_cast<uint32_t>(woken_tid)}}}, {});
}

std::string_view WaitWriter::PackTimes() { return Pack({Packed::kTimes}, {}); }

void WaitWriter::AddTimes(const wait_task& task, const StateTimes& times) {
  if (std::ranges::max(times) == 0) return;
  const absl::MutexLock lock(&mutex_);
  times_.push_back({task, times});
}

bool WaitWriter::has_times() {
  const absl::MutexLock lock(&mutex_);
  return !times_.empty();
}

void WaitWriter::WriteTimes(uint64_t time_ns) {
  std::vector<Times> all;
  {
    const absl::MutexLock lock(&mutex_);
    all.swap(times_);
  }
  for (const auto& [task, ns] : all) {
    for (size_t state = 0; state < ns.size(); ++state) {
      if (ns[state] == 0) continue;
      const uint64_t cells[] = {time_ns,
                                0,
                                task.pid,
                                task.tid,
                                builder_.String(CommOf(task)),
                                builder_.String(kActivityNames[state]),
                                ns[state]};
      std::ranges::copy(cells, builder_.AddRow(times_table_));
    }
    builder_.FlushIfFull();
  }
}

void WaitWriter::WriteRow(const SampleRow& row, uint32_t stack, v1::Stack::End /*end*/) {
  const PerfSample& sample = row.sample;
  Packed packed;
  std::memcpy(&packed, sample.raw.data(), sizeof(packed));
  if (packed.kind == Packed::kTimes) return WriteTimes(sample.time_ns);

  const wait_record& wait = packed.wait;
  uint64_t* cells = builder_.AddRow(packed.kind == Packed::kWaker ? wakeups_ : waits_);
  cells[kTimeField] = sample.time_ns;
  cells[kCpuField] = sample.cpu;
  cells[kPidField] = std::max(sample.pid, 0);
  cells[kTidField] = sample.tid;
  cells[kCommField] = builder_.String(row.comm);
  if (packed.kind == Packed::kWaker) {
    cells[kFirstOwnField] = wait.other.tid;
    cells[kFirstOwnField + 1] = stack;
    return;
  }
  const std::string_view texts = sample.raw.substr(sizeof(packed));
  const bool has_stack = sample.in_kernel || wait.state == STATE_RUNNING;
  const uint64_t own[] = {
      wait.weight_ns,
      has_stack ? stack : 0,
      builder_.String(kActivityNames[std::min<size_t>(wait.state, STATE_OTHER)]),
      builder_.String(kWaitReasonNames[wait.reason < WAIT_REASONS ? wait.reason : 0]),
      wait.start_ns,
      wait.time_ns,
      packed.open,
      wait.other.pid,
      wait.other.tid,
      builder_.String(wait.other_kind == OTHER_HIDDEN ? std::string(kOtherTask)
                                                      : CommOf(wait.other)),
      builder_.String(texts.substr(0, packed.name_bytes)),
      builder_.String(texts.substr(packed.name_bytes))};
  std::ranges::copy(own, cells + kFirstOwnField);
}

void WaitWriter::WriteLateNames(SampleStacks& stacks, uint64_t watermark_ns) {
  const auto renamed = stacks.AddLateNames(builder_);
  for (const auto& [nameless, named] : renamed) {
    const uint64_t cells[] = {watermark_ns, nameless, named};
    std::ranges::copy(cells, builder_.AddRow(late_names_));
  }
  if (!renamed.empty()) builder_.Flush(watermark_ns);
}

}  // namespace tracerd::sources::waits
