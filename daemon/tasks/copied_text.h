// Some programs copy their code to huge pages, and move those over the file's mapping. The kernel
// then shows memory without a file, though the file still names and unwinds it.
#pragma once

#include <span>

#include "daemon/tasks/mapped_files.h"

namespace tracerd::inline tasks {

// Whether it is code in the kind of memory that such a copy is made in.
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

  // The mapping that the one at `position` has replaced, if its bytes are those of a file that is
  // mapped beside it.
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
