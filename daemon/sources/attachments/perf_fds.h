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

// Merges events whose fds refer to the same open file.
std::vector<ProgrammedEvent> MergeSharedEvents(std::vector<ProgrammedEvent> events);

// Moves each event that a link attached into that link, and returns the other events. `link_files`
// maps link ids to their perf_file, where the iterator saw it. Any other link is matched to an
// event by program and attach point. If the kernel hides the point, the match is by program and
// process, and `guessed` is set.
std::vector<ProgrammedEvent> PairWithLinks(std::vector<ProgrammedEvent> events,
                                           const std::map<uint32_t, uint64_t>& link_files,
                                           std::map<uint32_t, Link>& links, bool& guessed);

}  // namespace tracerd::sources::attachments
