// Perf events that have a program: which fds are the same event, and which link attached it. The
// kernel's interfaces tell neither, and a listing that ignored them would count attachments twice.
#pragma once

#include "bpf/fd_finder.h"
#include "daemon/sources/attachments/links.h"

namespace tracerd::sources::attachments {

struct ProgrammedEvent {
  // As QueryFd gives it, with every holder.
  Attachment attachment;
  // Its first holder.
  fd_finder_record fd{};
};

// Joins those that are one open file.
std::vector<ProgrammedEvent> MergeSharedEvents(std::vector<ProgrammedEvent> events);

// Moves each event that a link attached into that link, and returns the others. `link_files` gives
// the perf_file of links by id, where the iterator saw it. Any other link takes an event of the
// same program and point, or of the same program and process if the kernel hides its point; it then
// returns true in `guessed`.
std::vector<ProgrammedEvent> PairWithLinks(std::vector<ProgrammedEvent> events,
                                           const std::map<uint32_t, uint64_t>& link_files,
                                           std::map<uint32_t, Link>& links, bool& guessed);

}  // namespace tracerd::sources::attachments
