#include "daemon/tasks/copied_text.h"

#include <unistd.h>

#include <optional>

namespace tracerd::inline tasks {
namespace {

// A JIT may have thousands of mappings. The program, whose text is the likeliest to be moved, comes
// before them.
constexpr int kMaxComparisons = 32;
constexpr size_t kMaxPieces = 8;
constexpr size_t kComparedBytes = 4096;

std::string BytesAt(int fd, uint64_t offset) {
  std::string bytes(kComparedBytes, 0);
  if (pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)) <= 0) bytes.clear();
  return bytes;
}

bool IsOfFile(const MappingReport& report) { return report.kind() == MappedFile::kFile; }

}  // namespace

bool MayBeCopiedText(const MappingReport& report) {
  // A file in hugetlbfs is deleted as soon as it is made.
  return report.is_code() && (report.kind() == MappedFile::kAnonymous
                                  ? report.path.empty() || report.path.starts_with('/') ||
                                        report.path.starts_with("[anon")
                                  : report.path.ends_with(" (deleted)"));
}

std::optional<Mapping> CopiedText::OriginalOf(size_t position, bool open_now) {
  const MappingReport& copy = reports_[position];
  if (!MayBeCopiedText(copy)) return std::nullopt;
  for (const int direction : {-1, 1}) {
    // The copy may be in several pieces.
    for (size_t at = position + direction, pieces = 0; at < reports_.size() && pieces < kMaxPieces;
         at += direction, ++pieces) {
      const MappingReport& neighbour = reports_[at];
      if (!IsOfFile(neighbour)) {
        if (neighbour.is_code()) continue;
        break;
      }
      if (neighbour.inode.number == copy.inode.number) return std::nullopt;
      if (std::optional<Mapping> original = MatchWith(copy, neighbour, open_now)) return original;
      break;
    }
  }
  return std::nullopt;
}

std::optional<Mapping> CopiedText::MatchWith(const MappingReport& copy,
                                             const MappingReport& neighbour, bool open_now) {
  if (++comparisons_ > kMaxComparisons) return std::nullopt;
  // Unlike process_vm_readv, this never waits for the target's userfaultfd.
  const Fd memory = Open(fmt::format("/proc/{}/mem", tid_)).value_or(Fd());
  const std::string code = BytesAt(memory.get(), copy.start);
  if (code.find_first_not_of('\0') == std::string::npos) return std::nullopt;

  Mapping original =
      files_.Resolve(neighbour, {tid_, neighbour.start, neighbour.end, now_ns_, root_}, open_now);
  const Fd file = original.file->Open(caller_).value_or(Fd());
  const uint64_t in_line = original.FileOffset(copy.start);
  // Try three file offsets: contiguous with the neighbour; in the file page where the neighbour
  // ends, as lld and mold lay it out; and the start of the file.
  const uint64_t in_last_page = original.FileOffset(neighbour.end) - getpagesize();
  for (const uint64_t offset : {in_line, in_line - getpagesize(), in_last_page, uint64_t{0}}) {
    if (BytesAt(file.get(), offset) != code) continue;
    return Mapping{copy.start, copy.end, offset, copy.protection, original.file, now_ns_};
  }
  return std::nullopt;
}

}  // namespace tracerd::inline tasks
