// What the kernel tells of one fd of another process.
#pragma once

#include <optional>
#include <string>

#include "bpf/fd_finder.h"
#include "lib/analysis/attachment.h"

namespace tracerd::sources::attachments {

// Asks BPF_TASK_FD_QUERY for the fd's attach point and program id. For a program on a sampling
// event the kernel gives neither, so the kind is "perf_event" and the id 0. Returns nullopt if the
// fd has no program, is of another type, or has gone.
std::optional<Attachment> QueryFd(const fd_finder_record& fd);

// The fdinfo text; empty if the fd has gone. `tid` 0 is the daemon.
std::string ReadFdInfo(pid_t tid, uint32_t fd);
// The number in its line "KEY: ID"; 0 if there is none.
uint32_t FdInfoId(std::string_view info, std::string_view key);

// Orders fds by their open file, so that those from dup, fork or SCM_RIGHTS are equal. Nothing if
// one has gone, or the kernel lacks kcmp.
std::optional<std::strong_ordering> CompareFiles(const fd_finder_record& a,
                                                 const fd_finder_record& b);

}  // namespace tracerd::sources::attachments
