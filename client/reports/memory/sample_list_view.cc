// --view samples: each sample that has an address, as CSV or JSON.
#include <algorithm>

#include "client/reports/memory/memory_view.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline reports::inline memory {
namespace {

// In the order of kColumnNames. The default columns are those up to kNode.
enum Column {
  kPid,
  kTid,
  kTime,
  kEvent,
  kAddress,
  kPhysicalAddress,
  kWeight,
  kDataSource,
  kNode,
  kTimeNs,
  kCpu,
  kComm,
  kFunction,
  kMapping,
  kRawDataSource,
};
constexpr std::string_view kColumnNames[] = {
    "pid",  "tid",     "time", "event", "addr",     "phys_addr", "weight",         "data_source",
    "node", "time_ns", "cpu",  "comm",  "function", "mapping",   "data_source_raw"};

ResultShape ShapeOf(const std::vector<Column>& columns) {
  ResultShape shape{std::string(kMemorySampleType)};
  for (const Column column : columns) shape.columns.emplace_back(std::string(kColumnNames[column]));
  return shape;
}

class SampleListView final : public MemoryView {
 public:
  SampleListView(const MemorySettings& settings, std::vector<Column> columns, Output& out)
      : settings_(settings),
        columns_(std::move(columns)),
        result_(MakeMemoryResult(settings, out, ShapeOf(columns_))) {}

  void Begin() override { result_.WriteHeader(); }

  void Add(const MemoryRun& run, const Rows& rows) override {
    const MemoryFields& fields = MemoryFields::Of(rows);
    const AddressRange range = settings_.range.value_or(AddressRange());
    for (size_t row = rows.begin; row < rows.end; ++row) {
      if (!range.Holds(rows.value(row, fields.address))) continue;
      run.BeginRow(result_);
      for (const Column column : columns_) Put(column, rows, fields, row);
      result_.Row();
    }
  }

 private:
  ResultWriter& Put(Column column, const Rows& rows, const MemoryFields& fields, size_t row) {
    const auto value = [&](int field) { return rows.value(row, field); };
    switch (column) {
      case kPid:
        return result_.Put(value(fields.pid));
      case kTid:
        return result_.Put(value(fields.tid));
      case kTime: {
        char text[32];
        const uint64_t time_ns = rows.time_ns(row);
        return result_.Put(DecimalCell{
            {text, fmt::format_to(text, "{}.{:09}", time_ns / kSecond, time_ns % kSecond)}});
      }
      case kEvent:
        return result_.Put(rows.schema.name());
      case kAddress:
        return result_.Put(AddressCell{value(fields.address)});
      case kPhysicalAddress:
        return result_.Put(NullUnless(value(fields.physical_address) != 0,
                                      AddressCell{value(fields.physical_address)}));
      case kWeight:
        return result_.Put(NullUnless(value(fields.weight) != 0, value(fields.weight)));
      case kDataSource:
        return result_.Put(DataSourceText(value(fields.data_source)));
      case kNode:
        return result_.Put(NullUnless(value(fields.node) != kNoNode, value(fields.node)));
      case kTimeNs:
        return result_.Put(rows.time_ns(row));
      case kCpu:
        return result_.Put(value(fields.cpu));
      case kComm:
        return result_.Put(rows.text(row, fields.comm));
      case kFunction:
        return result_.Put(FrameName(rows.segment, rows.segment.frame(value(fields.frame))));
      case kMapping:
        return result_.Put(rows.text(row, fields.mapping));
      case kRawDataSource:
        return result_.Put(AddressCell{value(fields.data_source)});
    }
    return result_;
  }

  const std::string& DataSourceText(uint64_t data_source) {
    const auto [entry, is_new] = data_sources_.try_emplace(data_source);
    if (is_new) entry->second = DescribeDataSource(data_source);
    return entry->second;
  }

  const MemorySettings& settings_;
  const std::vector<Column> columns_;
  ResultWriter result_;
  absl::flat_hash_map<uint64_t, std::string> data_sources_;
};

}  // namespace

StatusOr<std::unique_ptr<MemoryView>> MakeMemorySamplesView(const MemorySettings& settings,
                                                            Output& out) {
  const std::vector<std::string> names(std::begin(kColumnNames), std::end(kColumnNames));
  std::vector<Column> columns;
  for (const std::string& field : settings.fields) {
    const auto name = std::ranges::find(names, field);
    if (name == names.end()) {
      return Invalid("--fields has no column '{}', only {}{}", Printable(field),
                     fmt::join(names, ", "), DidYouMean(field, names));
    }
    columns.push_back(static_cast<Column>(name - names.begin()));
  }
  if (columns.empty() && settings.format == Format::kJson) {
    columns = {kTimeNs,          kCpu,    kPid,        kTid,  kComm,     kEvent,  kAddress,
               kPhysicalAddress, kWeight, kDataSource, kNode, kFunction, kMapping};
  } else if (columns.empty()) {
    columns = {kPid, kTid, kTime, kEvent, kAddress, kPhysicalAddress, kWeight, kDataSource, kNode};
  }
  return std::make_unique<SampleListView>(settings, std::move(columns), out);
}

}  // namespace tracerd::inline reports::inline memory
