// Records as a tracefs instance gives them, before decoding.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tracerd::inline tracefmt {

// A record that points into a page, and so is valid only during the call that passes it.
struct RawRecord {
  uint64_t time_ns;
  // At least kRecordHeaderSize bytes. See RecordType and RecordTid in event_format.h.
  const char* data;
  uint32_t size;
  // If stacks are recorded: the number of addresses, and a pointer to them, leaf first and
  // unaligned.
  uint32_t kernel_depth;
  const char* kernel_stack;

  std::string_view bytes() const { return {data, size}; }
};

// Receives the records of all CPUs in time order. A record that arrives late is passed on out of
// order, with its true time.
class RecordSink {
 public:
  virtual ~RecordSink() = default;

  virtual void OnRecords(uint32_t cpu, std::span<const RawRecord> records) = 0;
  // Events are missing before this CPU's next record. The counts add up to the kernel's own; one
  // is 0 if an earlier call has already counted these events.
  virtual void OnLoss(uint32_t cpu, uint64_t time_ns, uint64_t events) = 0;
};

}  // namespace tracerd::inline tracefmt
