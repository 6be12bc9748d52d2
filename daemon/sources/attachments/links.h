// BPF links, as the kernel describes them by id.
#pragma once

#include "daemon/sources/attachments/programs.h"

namespace tracerd::sources::attachments {

struct Link {
  // Its holders are not filled in, and its program has only an id.
  Attachment attachment;
  bool to_perf_event = false;
  // For AttachmentNamer to name: a tracing link's function, in a BTF object or a program.
  uint32_t target_object = 0;
  uint32_t target_type = 0;
  // For AttachmentNamer to name: a cgroup, and a multi-link's first kernel addresses or file
  // offsets.
  uint64_t cgroup_id = 0;
  std::vector<uint64_t> sites;
};

// By id. A link of a type that is not known here has the kernel's name for it, and no target.
StatusOr<std::map<uint32_t, Link>> ReadLinks();

// Such as "cgroup_inet_ingress".
std::string AttachTypeName(uint32_t type);

}  // namespace tracerd::sources::attachments
