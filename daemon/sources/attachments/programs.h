// The BPF programs in the kernel, and the files that pin them and their links.
#pragma once

#include <map>
#include <set>

#include "lib/analysis/attachment.h"
#include "lib/base/status.h"

namespace tracerd::sources::attachments {

struct LoadedProgram {
  BpfProgram program;
  uint32_t type = 0;
  uint32_t btf_id = 0;
  // What a tracing program was loaded for; both 0 before 5.19.
  uint32_t attach_btf_object = 0;
  uint32_t attach_btf_type = 0;
  // These advance only while someone has statistics on.
  uint64_t runs = 0;
  uint64_t run_time_ns = 0;
};
using LoadedPrograms = std::map<uint32_t, LoadedProgram>;

StatusOr<std::set<uint32_t>> ListProgramIds();
StatusOr<std::set<uint32_t>> ListLinkIds();

// Without the daemon's own iterator.
StatusOr<LoadedPrograms> ReadPrograms();

// The paths in every BPF file system that the daemon sees, by id.
struct Pins {
  std::map<uint32_t, std::vector<std::string>> links;
  std::map<uint32_t, std::vector<std::string>> programs;
};
Pins FindPins();

}  // namespace tracerd::sources::attachments
