// What the kernel prints before each event: "comm-tid [cpu] flags seconds: ". It seldom changes
// from one line to the next, so it is kept ready.
#pragma once

#include <array>
#include <string>

#include "lib/base/output.h"
#include "lib/spec/trace_options.h"
#include "lib/tracefmt/digits.h"
#include "lib/tracefmt/event_shape.h"

namespace tracerd::inline reports::inline events {

// "<idle>" and "<...>" where the kernel prints those. At most 16 bytes, not yet escaped.
std::string_view TaskName(uint32_t tid, std::string_view comm);

// As the kernel rounds: ns2usecs.
inline uint64_t RoundedMicroseconds(uint64_t time_ns) { return (time_ns + 500) / 1000; }

// The lines above the events that say what each column is.
void WriteColumnTitles(Output& out, const TraceOptions& options);

// It remembers names by their ids, so it serves one segment.
class LineStart {
 public:
  static constexpr size_t kRoomBytes = 192;

  explicit LineStart(const TraceOptions& options) : options_(options) {}

  // The columns that the text before the time is made from.
  struct TaskColumns {
    TaskColumns(const EventShape& shape, const Rows& rows)
        : tid(rows.column(shape.tid)),
          pid(rows.column(shape.pid)),
          comm(rows.column(shape.comm)),
          cpu(rows.column(shape.cpu)),
          flags(rows.column(shape.flags)),
          preempt_count(rows.column(shape.preempt_count)) {}
    const uint64_t *tid, *pid, *comm, *cpu, *flags, *preempt_count;
  };
  using TaskText = ShortText<128, 48>;

  // Valid until the next call.
  const TaskText& TaskOf(const TaskColumns& columns, const Segment& segment, size_t row) {
    const Key key{columns.tid[row] | columns.pid[row] << 32,
                  columns.comm[row] << 32 | columns.cpu[row] << 16 | columns.flags[row] << 8 |
                      columns.preempt_count[row]};
    Task& task = tasks_[(key.first + 3 * key.second) * 0x9e3779b97f4a7c15 >> (64 - kTaskBits)];
    if (task.key != key) [[unlikely]]
      PrintTask(task, key, segment);
    return task.text;
  }

  char* WriteTime(char* cursor, uint64_t time_ns) {
    const uint64_t time_us = RoundedMicroseconds(time_ns);
    if (time_us - second_us_ >= 1'000'000) [[unlikely]]
      PrintSecond(time_us / 1'000'000);
    const uint64_t digits = SixDigits(time_us - second_us_) | uint64_t{':' | ' ' << 8} << 48;
    return WriteWord(second_.Write(cursor), digits, 8);
  }

 private:
  static constexpr int kTaskBits = 9;
  // The tid and pid; then the comm, cpu, flags and preempt_count.
  using Key = std::pair<uint64_t, uint64_t>;
  struct Task {
    Key key{UINT64_MAX, UINT64_MAX};
    TaskText text;
  };

  void PrintTask(Task& task, Key key, const Segment& segment);
  void PrintSecond(uint64_t second);

  TraceOptions options_;
  std::array<Task, 1 << kTaskBits> tasks_;
  uint64_t second_us_ = uint64_t{1} << 63;
  ShortText<16> second_;
  std::string text_;
};

}  // namespace tracerd::inline reports::inline events
