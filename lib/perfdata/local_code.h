// Where the code of a recording is on the machine that reads it. A perf.data file has addresses and
// paths, but no names. Each method is called once for a thing, when a sample first needs it. It
// gives only the very code that ran, and otherwise says why there is none.
#pragma once

#include "lib/binary/binary.h"
#include "lib/binary/jit_map.h"
#include "lib/binary/kallsyms.h"
#include "lib/perfdata/recorded_tasks.h"

namespace tracerd::inline perfdata {

struct LocalKernel {
  KernelSymbols symbols;
  // Add it to a recorded address to get that in `symbols`, which may be from another boot.
  uint64_t shift = 0;
};

class LocalCode {
 public:
  virtual ~LocalCode() = default;

  // Never null, and as lasting as this object.
  virtual StatusOr<Binary*> FindBinary(const PerfRun& run, const FileIdentity& file) = 0;
  // Null if the process left no map.
  virtual const JitMap* FindJitMap(const PerfRun& run, uint32_t pid) = 0;
  virtual StatusOr<LocalKernel> FindKernel(const PerfRun& run, const RecordedMapping& kernel,
                                           const std::string& build_id) = 0;
};

}  // namespace tracerd::inline perfdata
