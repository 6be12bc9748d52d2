// The stack of a sample in a perf.data file: unwound from its copy of the stack, taken from the
// kernel's callchain, or with neither only its leaf.
#pragma once

#include "lib/perf/perf_sample.h"
#include "lib/perfdata/recorded_code.h"
#include "lib/perfdata/recorded_kernel.h"

namespace tracerd::inline perfdata {

struct RecordedSample {
  const perf_event_attr& attr;
  const PerfSample& fields;
  // A PERF_RECORD_MISC_ value, such as that for user mode.
  int mode;
};

// Keeps references to its arguments.
class RecordedStacks {
 public:
  enum Part { kKernelPart = 1, kUserPart = 2, kWholeStack = kKernelPart | kUserPart };

  RecordedStacks(const PerfRun& run, const RecordedTasks& tasks, LocalCode& code)
      : run_(run), kernel_(run, tasks, code), user_(run, tasks, code) {}

  // Which parts of the stack the event's samples have, beyond their leaf.
  static int PartsOf(const perf_event_attr& attr);
  // The id of the stack; 0 if that part of it has no frame.
  uint32_t Add(BatchBuilder& builder, const RecordedSample& sample, Part part);
  RecordedKernel& kernel() { return kernel_; }

 private:
  struct Ending {
    v1::Stack::End end = v1::Stack::COMPLETE;
    v1::Stack::Method method = v1::Stack::KERNEL;
  };

  Ending AddUserFrames(BatchBuilder& builder, const RecordedSample& sample);
  Ending Unwind(BatchBuilder& builder, const ThreadState& thread, const PerfSample& sample);
  Ending TakeChain(BatchBuilder& builder, const PerfSample& sample);

  const PerfRun& run_;
  RecordedKernel kernel_;
  RecordedCode user_;
  std::vector<uint32_t> frames_;
};

}  // namespace tracerd::inline perfdata
