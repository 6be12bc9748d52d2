// Gives the kernel's records in a perf.data file in time order. The format is in the kernel's
// tools/perf/Documentation/perf.data-file-format.txt, and has three shapes:
//
//   a file       a header, the events, the records, and last the sections that describe the run
//   a pipe       a short header and then only records, of which the first describe the run
//   a directory  a file named `data`, with further records in data.0, data.1 and so on
//
// perf copies each CPU's ring in turn, and marks the end of each such round. No record is older
// than those of two rounds before it, which bounds how many must be held for sorting.
#pragma once

#include <bit>
#include <memory>
#include <span>
#include <vector>

#include "lib/perfdata/perf_run.h"
#include "lib/perfdata/record_source.h"

namespace tracerd::inline perfdata {

// Also true of the variants that Open refuses, so that it can say why.
bool StartsLikePerfData(std::string_view first_bytes);

struct TimedRecord {
  // 0 for what perf made up about the time before it began.
  uint64_t time_ns = 0;
  uint64_t sequence = 0;
  // An index into the run's events.
  uint32_t event = 0;
  // Its header, which lies in the PerfFile's mapping or else in `storage`.
  const uint64_t* start = nullptr;
  std::unique_ptr<uint64_t[]> storage;

  perf_event_header header() const { return std::bit_cast<perf_event_header>(*start); }
  std::span<const uint64_t> words() const { return {start, header().size / sizeof(uint64_t)}; }
  std::string_view body() const {
    return {reinterpret_cast<const char*>(start + 1), header().size - sizeof(uint64_t)};
  }
};

class PerfFile {
 public:
  static StatusOr<std::unique_ptr<PerfFile>> Open(Fd fd);

  // Nothing at the end, or where the file is cut or damaged.
  StatusOr<std::optional<TimedRecord>> Next();

  // For a pipe it grows as records are read, and is whole by the first sample.
  const PerfRun& run() const { return run_; }
  // These three are final once Next has given nothing.
  FileFlaw flaw() const { return flaw_; }
  uint64_t samples_of_no_event() const { return samples_of_no_event_; }
  bool has_hardware_trace() const { return has_hardware_trace_; }

 private:
  struct Header;
  struct Section;
  struct Part {
    std::unique_ptr<RecordSource> records;
    uint64_t latest_ns = 0;
  };

  Status OpenData(Fd fd, int directory);
  Status OpenParts(int directory);
  // Nothing if the file ends before the section does.
  StatusOr<std::optional<std::string>> ReadSection(int fd, Section section, uint64_t most) const;
  Status ReadEvents(int fd, const Header& header);
  Status ReadFeatures(int fd, const Header& header);
  // Damage to a description costs only what it describes.
  Status Tolerate(const Status& status);
  void Mark(FileFlaw flaw);

  Status ReadRecord();
  Status TakeOwnRecord(std::string_view record, RecordSource& source);
  void Hold(std::string_view record, Part& part);

  PerfRun run_;
  uint64_t file_bytes_ = 0;
  FileFlaw flaw_ = FileFlaw::kNone;
  uint64_t samples_of_no_event_ = 0;
  bool has_hardware_trace_ = false;

  // A heap of those that have not ended, with the one that lags most on top.
  std::vector<Part> parts_;
  // Held records may still point into them.
  std::vector<Part> ended_parts_;
  bool has_rounds_ = true;
  // A heap, with the oldest on top.
  std::vector<TimedRecord> held_;
  size_t held_bytes_ = 0;
  uint64_t sequence_ = 0;
  uint64_t latest_of_last_round_ns_ = 0;
  // No record that is still unread is older.
  uint64_t settled_ns_ = 0;
};

}  // namespace tracerd::inline perfdata
