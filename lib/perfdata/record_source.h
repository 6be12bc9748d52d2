// The records of one part of a perf.data file, or of a pipe, as they were written. Compressed
// records are replaced by those that they hold.
#pragma once

#include <linux/perf_event.h>

#include <memory>
#include <optional>

#include "lib/base/fd.h"

struct ZSTD_DCtx_s;

namespace tracerd::inline perfdata {

// The types of record that perf adds to the kernel's: tools/lib/perf/include/perf/event.h.
enum PerfOwnRecord : uint32_t {
  kAttrRecord = 64,
  kTracingDataRecord = 66,
  kBuildIdRecord = 67,
  kFinishedRoundRecord = 68,
  kAuxTraceRecord = 71,
  kThreadMapRecord = 73,
  kEventUpdateRecord = 78,
  kFeatureRecord = 80,
  kCompressedRecord = 81,
  kAlignedCompressedRecord = 83,
};

enum class FileFlaw { kNone, kCut, kDamaged };

class RecordSource {
 public:
  // Reads from the fd's position: `size` bytes, or without it to the end.
  RecordSource(Fd fd, std::optional<uint64_t> size);
  ~RecordSource();

  // The next record, with its header: unaligned, and valid until the next call. Empty at the end,
  // or at a flaw. It fails only for a limit, or for an error in reading.
  StatusOr<std::string_view> Next();
  // For the bytes that follow some records and are no part of them. Fewer if the file is cut.
  StatusOr<std::string_view> Take(size_t size);
  Status Skip(uint64_t size);

  // Whether a record is aligned, and stays valid for as long as this object lives.
  bool Lasts(std::string_view record) const;
  FileFlaw flaw() const { return flaw_; }

 private:
  // Bytes that are added at the back, and taken from the front.
  struct Queue {
    std::string buffer;
    // Unless it is empty, it stands for the buffer, and nothing is added.
    std::string_view mapped;
    size_t begin = 0;
    size_t end = 0;

    std::string_view view() const {
      return (mapped.empty() ? std::string_view(buffer) : mapped).substr(begin, end - begin);
    }
    // Afterwards there are at least `size` bytes of room behind `end`.
    void MakeRoom(size_t size);
    std::string_view Take(size_t size);
  };

  void MapFile();
  Status Fill(size_t size);
  StatusOr<std::string_view> NextInFile();
  // Empty if it takes a further compressed record to make a whole one.
  StatusOr<std::string_view> NextDecompressed();
  std::string_view End(FileFlaw flaw);

  Fd fd_;
  std::optional<uint64_t> unread_bytes_;
  Queue read_;
  FileFlaw flaw_ = FileFlaw::kNone;

  // All compressed records are one zstd stream, so a record may begin in one and end in the next.
  ZSTD_DCtx_s* zstd_ = nullptr;
  std::string compressed_;
  size_t compressed_used_ = 0;
  Queue decompressed_;
  // How much more the compressed bytes so far may turn into.
  uint64_t allowed_bytes_;
  uint64_t allowed_records_;
};

}  // namespace tracerd::inline perfdata
