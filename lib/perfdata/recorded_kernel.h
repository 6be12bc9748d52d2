// Names the addresses of the kernel on which a perf.data file was recorded.
#pragma once

#include "lib/perfdata/local_code.h"
#include "lib/stream/batch_builder.h"

namespace tracerd::inline perfdata {

// Keeps references to its arguments.
class RecordedKernel {
 public:
  RecordedKernel(const PerfRun& run, const RecordedTasks& tasks, LocalCode& code)
      : run_(run), tasks_(tasks), code_(code) {}

  // The symbol's address is as it was recorded.
  std::optional<KernelSymbol> Find(BatchBuilder& builder, uint64_t address);
  uint32_t AddFrame(BatchBuilder& builder, uint64_t address);

 private:
  // The builder gets a note if there are no symbols.
  void Load(BatchBuilder& builder);
  std::string BuildId() const;
  uint64_t TextStart() const;

  const PerfRun& run_;
  const RecordedTasks& tasks_;
  LocalCode& code_;
  bool is_loaded_ = false;
  std::optional<LocalKernel> local_;
};

}  // namespace tracerd::inline perfdata
