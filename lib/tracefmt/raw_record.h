// Records as a tracefs instance gives them, before decoding.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tracerd::inline tracefmt {

// It points into a page, and is valid only during the call that passes it.
struct RawRecord {
  uint64_t time_ns;
  // At least kRecordHeaderSize bytes. See RecordType and RecordTid in event_format.h.
  const char* data;
  uint32_t size;
  // Where stacks are recorded: how many addresses, leaf first, and where. They are not aligned.
  uint32_t kernel_depth;
  const char* kernel_stack;

  std::string_view bytes() const { return {data, size}; }
};

// Gets the records of all CPUs in time order. A straggler comes late, with its true time.
class RecordSink {
 public:
  virtual ~RecordSink() = default;

  virtual void OnRecords(uint32_t cpu, std::span<const RawRecord> records) = 0;
  // Events are missing before this CPU's next record. The counts add up to the kernel's own; one
  // is 0 if an earlier call has already counted these events.
  virtual void OnLoss(uint32_t cpu, uint64_t time_ns, uint64_t events) = 0;
};

}  // namespace tracerd::inline tracefmt
