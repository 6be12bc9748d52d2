// The thread that unwinds and names a source's samples. It has the builder until Finish returns.
#pragma once

#include <array>
#include <thread>

#include "daemon/source/source.h"
#include "daemon/stacks/sample_queue.h"

namespace tracerd::inline stacks {

class SampleWorker {
 public:
  // `schema` is that of MakeSampleSchema.
  SampleWorker(const SourceContext& context, v1::Schema schema, const StackOptions& options,
               size_t queue_bytes);
  // Without Finish, what is queued is thrown away.
  ~SampleWorker();

  Status Start();
  SampleQueue& queue() { return queue_; }
  // Waits until every queued sample is a row, and adds the totals on how their stacks ended.
  void Finish(uint64_t watermark_ns, v1::Totals& totals);

 private:
  void Run();
  void Write(const Parcel& parcel);
  void WriteLateNames();

  BatchBuilder& builder_;
  const BatchBuilder::TableId table_;
  const BatchBuilder::TableId late_names_;
  uint64_t next_late_names_ns_ = 0;
  uint64_t watermark_ns_ = 0;
  SampleStacks stacks_;
  SampleQueue queue_;
  std::array<uint64_t, v1::Stack::End_ARRAYSIZE> ends_{};
  std::atomic<bool> abandoned_{false};
  std::thread thread_;
};

v1::Schema MakeSampleSchema(std::string_view event, std::string_view unit, bool off_cpu);

}  // namespace tracerd::inline stacks
