// Attachments that belong to a cgroup or a network interface, and that no fd or link stands for.
#pragma once

#include "daemon/sources/attachments/links.h"

namespace tracerd::sources::attachments {

// Finds programs attached to a cgroup by BPF_PROG_ATTACH, as systemd does, and XDP programs set
// through netlink. It queries only for program types that are loaded, and skips attachments already
// in `links`.
std::vector<Attachment> FindFixedAttachments(const LoadedPrograms& programs,
                                             const std::map<uint32_t, Link>& links);

}  // namespace tracerd::sources::attachments
