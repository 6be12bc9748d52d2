// A process's origin: what a history on disk needs to tell later who could examine it.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>

#include "daemon/labels/task_journal.h"
#include "lib/base/text.h"
#include "tracerd/v1/batch.pb.h"

namespace tracerd::inline labels {

// Follows the verdict of the ptrace rule on one process.
class OwnerWatch {
 public:
  // `before` is the last verdict. It stands while nothing has changed, and for a process that is
  // exiting.
  std::optional<UserAndGroup> Look(pid_t pid, std::optional<UserAndGroup> before);

 private:
  // Whose the process's files in /proc were when the rule was last applied.
  std::optional<UserAndGroup> judged_;
};

// Gives equal labels the same object, so that a segment defines them once.
class OriginLabels {
 public:
  std::shared_ptr<const v1::TaskLabels> Add(const std::shared_ptr<const v1::TaskLabels>& names,
                                            const ProcessFacts& facts);

 private:
  struct Made {
    std::shared_ptr<const v1::TaskLabels> names;
    std::shared_ptr<const v1::TaskLabels> labels;
  };
  StringMap<Made> made_;
};

}  // namespace tracerd::inline labels
