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

// Both encoders behind the same calls.
struct CsvCells {
  CsvWriter& csv;
  void Number(uint64_t value) { csv.Number(value); }
  void Address(uint64_t value) { csv.Address(value); }
  void Text(std::string_view text) { csv.Text(text); }
  void Decimal(std::string_view digits) { csv.Text(digits); }
  void Nothing() { csv.Empty(); }
};

struct JsonCells {
  JsonWriter& json;
  void Number(uint64_t value) { json.Number(value); }
  void Address(uint64_t value) { json.Address(value); }
  void Text(std::string_view text) { json.String(text); }
  void Decimal(std::string_view digits) { json.Raw(digits); }
  void Nothing() { json.Null(); }
};

class SampleListView final : public MemoryView {
 public:
  SampleListView(const MemorySettings& settings, std::vector<Column> columns, Output& out)
      : settings_(settings), columns_(std::move(columns)), csv_(out), json_(out) {}

  void Begin() override {
    if (settings_.format != Format::kCsv) return;
    BeginHeader(settings_, csv_);
    for (const Column column : columns_) csv_.Text(kColumnNames[column]);
    csv_.EndRow();
  }

  void Add(const MemoryRun& run, const Rows& rows) override {
    const MemoryFields& fields = MemoryFields::Of(rows);
    const AddressRange range = settings_.range.value_or(AddressRange());
    const bool is_csv = settings_.format == Format::kCsv;
    for (size_t row = rows.begin; row < rows.end; ++row) {
      if (!range.Holds(rows.value(row, fields.address))) continue;
      if (is_csv) {
        run.BeginRow(csv_);
        for (const Column column : columns_) Write(column, rows, fields, row, CsvCells{csv_});
        csv_.EndRow();
        continue;
      }
      run.BeginLine(json_, kMemorySampleType);
      for (const Column column : columns_) {
        Write(column, rows, fields, row, JsonCells{json_.Key(kColumnNames[column])});
      }
      json_.EndLine();
    }
  }

 private:
  template <typename Cells>
  void Write(Column column, const Rows& rows, const MemoryFields& fields, size_t row, Cells cell) {
    const auto value = [&](int field) { return rows.value(row, field); };
    switch (column) {
      case kPid:
        return cell.Number(value(fields.pid));
      case kTid:
        return cell.Number(value(fields.tid));
      case kTime: {
        char text[32];
        const uint64_t time_ns = rows.time_ns(row);
        return cell.Decimal(
            {text, fmt::format_to(text, "{}.{:09}", time_ns / kSecond, time_ns % kSecond)});
      }
      case kEvent:
        return cell.Text(rows.schema.name());
      case kAddress:
        return cell.Address(value(fields.address));
      case kPhysicalAddress:
        return value(fields.physical_address) != 0 ? cell.Address(value(fields.physical_address))
                                                   : cell.Nothing();
      case kWeight:
        return value(fields.weight) != 0 ? cell.Number(value(fields.weight)) : cell.Nothing();
      case kDataSource:
        return cell.Text(DataSourceText(value(fields.data_source)));
      case kNode:
        return value(fields.node) != kNoNode ? cell.Number(value(fields.node)) : cell.Nothing();
      case kTimeNs:
        return cell.Number(rows.time_ns(row));
      case kCpu:
        return cell.Number(value(fields.cpu));
      case kComm:
        return cell.Text(rows.text(row, fields.comm));
      case kFunction:
        return cell.Text(FrameName(rows.segment, rows.segment.frame(value(fields.frame))));
      case kMapping:
        return cell.Text(rows.text(row, fields.mapping));
      case kRawDataSource:
        return cell.Address(value(fields.data_source));
    }
  }

  const std::string& DataSourceText(uint64_t data_source) {
    const auto [entry, is_new] = data_sources_.try_emplace(data_source);
    if (is_new) entry->second = DescribeDataSource(data_source);
    return entry->second;
  }

  const MemorySettings& settings_;
  const std::vector<Column> columns_;
  CsvWriter csv_;
  JsonWriter json_;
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
