// Recognises code that a program has copied to huge pages and remapped over the original file
// mapping. The kernel reports it as memory without a file, but the file's symbols and unwind tables
// still apply.
#pragma once

#include <optional>
#include <span>

#include "daemon/tasks/mapped_files.h"

namespace tracerd::inline tasks {

// Whether the mapping is executable, and of a kind of memory used for such copies.
bool MayBeCopiedText(const MappingReport& report);

class CopiedText {
 public:
  // `reports` are all of the mappings of the thread `tid`, in order, as of `now_ns`.
  CopiedText(const Caller& caller, MappedFiles& files, pid_t tid, std::shared_ptr<const Fd> root,
             std::span<const MappingReport> reports, uint64_t now_ns)
      : caller_(caller),
        files_(files),
        tid_(tid),
        root_(std::move(root)),
        reports_(reports),
        now_ns_(now_ns) {}

  // The file mapping that `reports[position]` replaced, if its bytes match a file mapped next to
  // it.
  std::optional<Mapping> OriginalOf(size_t position, bool open_now);

 private:
  std::optional<Mapping> MatchWith(const MappingReport& copy, const MappingReport& neighbour,
                                   bool open_now);

  const Caller& caller_;
  MappedFiles& files_;
  pid_t tid_;
  std::shared_ptr<const Fd> root_;
  std::span<const MappingReport> reports_;
  uint64_t now_ns_;
  int comparisons_ = 0;
};

}  // namespace tracerd::inline tasks
