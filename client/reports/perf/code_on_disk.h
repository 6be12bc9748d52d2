// Finds the code of a perf.data file on this machine: by its build id where the file has one, and
// otherwise only if all that the file does say about it fits.
#pragma once

#include <deque>

#include "client/reports/symbols/binary_finder.h"
#include "lib/binary/jit_map_file.h"
#include "lib/perfdata/local_code.h"

namespace tracerd::inline reports::inline perf_files {

// Keeps a reference to the finder.
class CodeOnDisk : public LocalCode {
 public:
  explicit CodeOnDisk(BinaryFinder& finder) : finder_(finder) {}

  StatusOr<Binary*> FindBinary(const PerfRun& run, const FileIdentity& file) override;
  const JitMap* FindJitMap(const PerfRun& run, uint32_t pid) override;
  StatusOr<LocalKernel> FindKernel(const PerfRun& run, const RecordedMapping& kernel,
                                   const std::string& build_id) override;

 private:
  // Null unless it is the one that was recorded.
  Binary* OwnVdso(const PerfRun& run, const FileIdentity& file);

  BinaryFinder& finder_;
  std::unique_ptr<Binary> vdso_;
  std::deque<JitMapFile> jit_maps_;
};

}  // namespace tracerd::inline reports::inline perf_files
