// Attachments that belong to a cgroup or a network interface, and that no fd or link stands for.
#pragma once

#include "daemon/sources/attachments/links.h"

namespace tracerd::sources::attachments {

// Those made by BPF_PROG_ATTACH on a cgroup, as systemd does, and XDP programs set through netlink.
// It asks only where a program of a fitting type is loaded, and leaves out what `links` explain.
std::vector<Attachment> FindFixedAttachments(const LoadedPrograms& programs,
                                             const std::map<uint32_t, Link>& links);

}  // namespace tracerd::sources::attachments
