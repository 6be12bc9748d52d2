// What the views of memory samples share.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/reports/report.h"
#include "lib/analysis/memory/page_fold.h"
#include "lib/formats/result_writer.h"

namespace tracerd::inline reports::inline memory {

struct MemorySettings {
  static StatusOr<MemorySettings> Parse(const ReportRequest& request);
  static std::vector<Option> Options();

  Format format;
  std::optional<AddressRange> range;
  std::optional<AddressRange> hot;
  // 0: the host's own.
  uint64_t page_bytes = 0;
  bool physical = false;
  size_t limit = SIZE_MAX;
  std::vector<std::string> fields;
  std::string title;
  // Whether rows need a label to tell their runs apart.
  bool many_hosts = false;
  bool many_sources = false;
};

// One memory source of one stream. Addresses of different runs are never added up.
struct MemoryRun {
  const MemorySettings& settings;
  const StreamInfo& stream;
  uint32_t source = 0;
  uint64_t samples = 0;
  uint64_t with_address = 0;
  uint64_t in_range = 0;
  uint64_t with_physical_address = 0;

  void Count(const Rows& rows);
  std::string_view Granted(std::string_view key) const;
  int page_shift() const;
  PageFoldOptions FoldOptions() const;

  // The method, what its samples mean, and how many of them could be used.
  std::vector<std::string> Describe() const;
  // A sentence, if the addresses in `fold` are too few to say whether there is a hot set.
  std::optional<std::string> WhyInconclusive(const PageFold& fold) const;
  // Puts the cells of the columns that MakeMemoryResult starts with.
  ResultWriter& BeginRow(ResultWriter& result) const;
};

// With columns that tell the runs apart before those of `shape`.
ResultWriter MakeMemoryResult(const MemorySettings& settings, Output& out, ResultShape shape);

// One way to show memory samples. Keeps references to the settings, the output and the runs.
class MemoryView {
 public:
  virtual ~MemoryView() = default;

  // Once, when the first run starts.
  virtual void Begin() {}
  virtual void Add(const MemoryRun& run, const Rows& rows) = 0;
  virtual void Clear(const MemoryRun& /*run*/) {}
  // For each run once the streams have ended, and then Finish.
  virtual void End(const MemoryRun& /*run*/) {}
  virtual void Finish() {}
};

StatusOr<std::unique_ptr<MemoryView>> MakeMemorySamplesView(const MemorySettings&, Output&);
StatusOr<std::unique_ptr<MemoryView>> MakeGrowthView(const MemorySettings&, Output&);
std::unique_ptr<MemoryView> MakeRegionsView(const MemorySettings&, Output&);
std::unique_ptr<MemoryView> MakePagesView(const MemorySettings&, Output&);
std::unique_ptr<MemoryView> MakeHeatMapView(const MemorySettings&, Output&);

}  // namespace tracerd::inline reports::inline memory
