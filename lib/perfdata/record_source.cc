#include "lib/perfdata/record_source.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "lib/base/units.h"
#include "lib/perfdata/byte_reader.h"

namespace tracerd::inline perfdata {
namespace {

constexpr size_t kReadBytes = 256 * kKiB;
// Samples with the largest copies of a stack, all alike, shrink some 3000 times, and each still
// takes several bytes for its time. A file that expands further is made to keep its reader busy.
constexpr uint64_t kMaxExpansion = 8192;
constexpr uint64_t kMaxRecordsPerByte = 2;
constexpr uint64_t kBytesAlwaysAllowed = 16 * kMiB;
constexpr uint64_t kRecordsAlwaysAllowed = 65536;

perf_event_header HeaderAt(std::string_view bytes) { return LoadAt<perf_event_header>(bytes, 0); }

bool IsCompressed(uint32_t type) {
  return type == kCompressedRecord || type == kAlignedCompressedRecord;
}

Status ExpandsTooFar() {
  return Exhausted("its compressed records expand further than any that perf writes");
}

}  // namespace

void RecordSource::Queue::MakeRoom(size_t size) {
  if (buffer.size() - end >= size) return;
  std::memmove(buffer.data(), buffer.data() + begin, end - begin);
  end -= std::exchange(begin, 0);
  if (buffer.size() - end < size) buffer.resize(2 * end + size);
}

std::string_view RecordSource::Queue::Take(size_t size) {
  const std::string_view taken = view().substr(0, size);
  begin += taken.size();
  return taken;
}

RecordSource::RecordSource(Fd fd, std::optional<uint64_t> size)
    : fd_(std::move(fd)),
      unread_bytes_(size),
      allowed_bytes_(kBytesAlwaysAllowed),
      allowed_records_(kRecordsAlwaysAllowed) {
  MapFile();
}

RecordSource::~RecordSource() {
  ZSTD_freeDCtx(zstd_);
  if (!read_.mapped.empty()) munmap(const_cast<char*>(read_.mapped.data()), read_.mapped.size());
}

// Most of a file is copies of stacks, of which unwinding reads only a few words.
void RecordSource::MapFile() {
  struct stat facts{};
  const off_t position = lseek(fd_.get(), 0, SEEK_CUR);
  if (position < 0 || fstat(fd_.get(), &facts) != 0 || facts.st_size <= position) return;
  const void* start = mmap(nullptr, facts.st_size, PROT_READ, MAP_PRIVATE, fd_.get(), 0);
  if (start == MAP_FAILED) return;
  const uint64_t size =
      std::min<uint64_t>(facts.st_size - position, unread_bytes_.value_or(UINT64_MAX));
  read_.mapped = {static_cast<const char*>(start), static_cast<size_t>(facts.st_size)};
  read_.begin = position;
  read_.end = position + size;
  if (unread_bytes_) *unread_bytes_ -= size;
}

bool RecordSource::Lasts(std::string_view record) const {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(record.data()) - reinterpret_cast<uintptr_t>(read_.mapped.data());
  return offset < read_.mapped.size() && offset % sizeof(uint64_t) == 0;
}

std::string_view RecordSource::End(FileFlaw flaw) {
  if (flaw_ == FileFlaw::kNone) flaw_ = flaw;
  return {};
}

// Stops short where the part or the file ends.
Status RecordSource::Fill(size_t size) {
  while (read_.mapped.empty() && read_.view().size() < size && unread_bytes_ != 0) {
    read_.MakeRoom(kReadBytes);
    const ssize_t got = read(fd_.get(), read_.buffer.data() + read_.end,
                             std::min<uint64_t>(kReadBytes, unread_bytes_.value_or(kReadBytes)));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return ErrnoError(errno, "cannot read it");
    if (got == 0) break;
    read_.end += got;
    if (unread_bytes_) *unread_bytes_ -= got;
  }
  return OkStatus();
}

StatusOr<std::string_view> RecordSource::Take(size_t size) {
  RETURN_IF_ERROR(Fill(size));
  // A record that runs over the end of its part has a wrong size.
  if (read_.view().size() < size) End(unread_bytes_ == 0 ? FileFlaw::kDamaged : FileFlaw::kCut);
  return read_.Take(size);
}

Status RecordSource::Skip(uint64_t size) {
  while (size > 0 && flaw_ == FileFlaw::kNone) {
    ASSIGN_OR_RETURN(const std::string_view skipped, Take(std::min<uint64_t>(size, kReadBytes)));
    size -= skipped.size();
  }
  return OkStatus();
}

StatusOr<std::string_view> RecordSource::NextInFile() {
  RETURN_IF_ERROR(Fill(sizeof(perf_event_header)));
  if (read_.view().empty()) {
    const bool is_whole = unread_bytes_.value_or(0) == 0 && decompressed_.view().empty();
    return End(is_whole ? FileFlaw::kNone : FileFlaw::kCut);
  }
  if (read_.view().size() < sizeof(perf_event_header)) return End(FileFlaw::kCut);
  const size_t size = HeaderAt(read_.view()).size;
  if (size < sizeof(perf_event_header)) return End(FileFlaw::kDamaged);
  ASSIGN_OR_RETURN(const std::string_view record, Take(size));
  return record.size() == size ? record : std::string_view();
}

StatusOr<std::string_view> RecordSource::NextDecompressed() {
  while (true) {
    if (const std::string_view held = decompressed_.view();
        held.size() >= std::max<size_t>(sizeof(perf_event_header), HeaderAt(held).size)) {
      const perf_event_header header = HeaderAt(held);
      if (header.size < sizeof(header)) return End(FileFlaw::kDamaged);
      if (IsCompressed(header.type)) return Exhausted("it nests compressed records");
      if (allowed_records_-- == 0) return ExpandsTooFar();
      return decompressed_.Take(header.size);
    }
    decompressed_.MakeRoom(kReadBytes);
    ZSTD_inBuffer in{compressed_.data(), compressed_.size(), compressed_used_};
    ZSTD_outBuffer out{decompressed_.buffer.data() + decompressed_.end, kReadBytes, 0};
    if (ZSTD_isError(ZSTD_decompressStream(zstd_, &out, &in))) return End(FileFlaw::kDamaged);
    if (out.pos > allowed_bytes_) return ExpandsTooFar();
    allowed_bytes_ -= out.pos;
    decompressed_.end += out.pos;
    compressed_used_ = in.pos;
    if (out.pos == 0 && in.pos == in.size) {
      compressed_.clear();
      return std::string_view();
    }
  }
}

StatusOr<std::string_view> RecordSource::Next() {
  while (flaw_ == FileFlaw::kNone) {
    if (!compressed_.empty()) {
      ASSIGN_OR_RETURN(const std::string_view inner, NextDecompressed());
      if (!inner.empty() || flaw_ != FileFlaw::kNone) return inner;
    }
    ASSIGN_OR_RETURN(const std::string_view record, NextInFile());
    const uint32_t type = HeaderAt(record).type;
    if (!IsCompressed(type)) return record;
    ByteReader in(record.substr(sizeof(perf_event_header)));
    compressed_ = type == kCompressedRecord ? in.rest() : in.Bytes(in.U64());
    if (in.overran()) return End(FileFlaw::kDamaged);
    compressed_used_ = 0;
    allowed_bytes_ += compressed_.size() * kMaxExpansion;
    allowed_records_ += compressed_.size() * kMaxRecordsPerByte;
    if (zstd_ == nullptr) zstd_ = ZSTD_createDCtx();
  }
  return std::string_view();
}

}  // namespace tracerd::inline perfdata
