// Writes a perf.data file by hand, so that a test knows every record in it.
#pragma once

#include <linux/perf_event.h>

#include <string>
#include <vector>

#include "lib/perfdata/converter.h"

namespace tracerd::rig {

template <typename... Values>
std::string PackedBytes(const Values&... values) {
  return (std::string(reinterpret_cast<const char*>(&values), sizeof(values)) + ...);
}

// `body` is not padded.
std::string PerfRecordBytes(uint32_t type, std::string_view body, uint16_t misc = 0);

struct WrittenSample {
  uint64_t time_ns = 0;
  uint32_t event = 0;
  uint32_t pid = 0;
  uint64_t ip = 0;
  uint64_t period = 1;
  // The fields from PERF_SAMPLE_READ on, if the events have any.
  std::string rest;
};

class PerfDataBuilder {
 public:
  // Every event has these fields, and ip, tid, time and period. Event i has the id 100 + i.
  explicit PerfDataBuilder(uint64_t sample_type) : sample_type_(sample_type | kAlways) {}

  perf_event_attr& AddEvent(uint32_t type, uint64_t config);
  // Adds the format of a tracepoint in the subsystem "test".
  void AddFormat(std::string_view format);

  void Sample(const WrittenSample& sample);
  void Exec(uint64_t time_ns, uint32_t pid, std::string_view comm);
  void Fork(uint64_t time_ns, uint32_t pid, uint32_t parent);
  void Map(uint64_t time_ns, uint32_t pid, uint64_t start, uint64_t size, uint64_t offset,
           std::string_view path);
  // Any record of the kernel's but a sample. `body` is padded, and the common fields follow it.
  void Other(uint32_t type, uint64_t time_ns, std::string body, uint16_t misc = 0);
  void EndRound();

  // With `piece_bytes`, the records are compressed into records of at most that many bytes.
  std::string AsFile(size_t piece_bytes = 0) const;
  std::string AsPipe(size_t piece_bytes = 0) const;

  std::string records;

 private:
  static constexpr uint64_t kAlways =
      PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD;

  std::string If(uint64_t field, uint64_t value) const;
  std::string Data(size_t piece_bytes) const;
  std::string TracingData() const;

  uint64_t sample_type_;
  std::vector<perf_event_attr> events_;
  std::vector<std::string> formats_;
};

// A machine that has no code but `binary`, if that is set, which then stands for every file.
class OneBinary : public LocalCode {
 public:
  explicit OneBinary(binary::Binary* binary = nullptr) : binary_(binary) {}

  StatusOr<binary::Binary*> FindBinary(const PerfRun& run, const FileIdentity& file) override;
  const JitMap* FindJitMap(const PerfRun& /*run*/, uint32_t /*pid*/) override { return nullptr; }
  StatusOr<LocalKernel> FindKernel(const PerfRun& run, const RecordedMapping& kernel,
                                   const std::string& build_id) override;

  // For FindKernel, unless `kallsyms` is empty.
  std::string kallsyms;
  uint64_t shift = 0;

 private:
  binary::Binary* binary_;
};

StatusOr<std::vector<v1::StreamMessage>> ConvertBytes(
    std::string_view bytes, LocalCode& code, TracepointRows tracepoints = TracepointRows::kEvents);

}  // namespace tracerd::rig
