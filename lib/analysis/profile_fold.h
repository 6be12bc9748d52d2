// Folds "sample" and "call_count" rows into profiles, in memory proportional to distinct stacks.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lib/analysis/profile.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline analysis {

// Which samples count. Each list holds globs, and an empty one lets everything through.
struct SampleFilter {
  std::vector<std::string> comms;
  // For the module of the leaf frame, by its path or its name.
  std::vector<std::string> images;

  bool AcceptsComm(std::string_view comm) const;
  bool AcceptsImage(const v1::Module& module) const;
};

struct FoldOptions {
  SampleFilter filter;
  // A profile for each host. Otherwise hosts merge, as far as they sampled the same event.
  bool by_host = false;
  // Keep threads apart, at a cost in memory. Otherwise a task is only a name.
  bool by_thread = false;
  // Keep tasks apart by all their labels, or by these keys.
  bool by_labels = false;
  TaskGrouper grouper;
};

class ProfileFold : public Consumer {
 public:
  explicit ProfileFold(FoldOptions options = {});
  ~ProfileFold() override;

  void OnHeader(const StreamInfo& stream) override;
  void OnRows(const Rows& rows) override;
  void OnLoss(const StreamInfo& stream, const v1::Loss& loss) override;
  void OnCleared(const StreamInfo& stream) override;
  void OnSummary(const StreamInfo& stream, const v1::Summary& summary) override;

  // Starts again and frees everything, which ends the life of earlier Profiles().
  void Clear();

  // One for each event (and host) so far, and at least one. They refer to this fold's table.
  std::vector<Profile> Profiles() const;
  // An error if some samples lacked what the grouper needs.
  const Status& status() const { return status_; }
  const FrameTable& table() const { return *table_; }

 private:
  struct Samples;
  struct Host;

  Host& HostOf(const StreamInfo& stream);
  void AddSamples(const Rows& rows);
  void AddCalls(const Rows& rows);
  uint32_t TaskOf(Samples& samples, const Rows& rows, size_t row, std::string_view comm) const;

  FoldOptions options_;
  Status status_;
  std::unique_ptr<FrameTable> table_;
  // Under "" unless hosts are kept apart.
  std::map<std::string, std::unique_ptr<Host>> hosts_;
};

}  // namespace tracerd::inline analysis
