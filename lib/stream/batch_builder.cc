#include "lib/stream/batch_builder.h"

#include "lib/stream/schema.h"

namespace tracerd::inline stream {
namespace {

// Small enough to stay in the L2 cache while it is turned into columns.
constexpr size_t kFullBytes = size_t{384} << 10;
constexpr uint64_t kBareWatermarkPeriodNs = 250 * kMillisecond;
// What a definition or a message costs to hold, beyond its own bytes.
constexpr size_t kOverheadBytes = 16;
constexpr size_t kMessageOverheadBytes = 128;
constexpr uint8_t kSymbolSent = 1;
constexpr uint8_t kStringSent = 2;

void EncodeColumn(const uint64_t* first, size_t width, size_t rows, v1::Column& column) {
  if (rows == 0) return;
  const uint64_t last = first[(rows - 1) * width];
  while (rows > 1 && first[(rows - 2) * width] == last) --rows;
  if (rows == 1 && last == 0) return;
  column.mutable_deltas()->Reserve(static_cast<int>(rows));
  int64_t* deltas = column.mutable_deltas()->AddNAlreadyReserved(static_cast<int>(rows));
  uint64_t previous = 0;
  for (size_t row = 0; row < rows; ++row) {
    const uint64_t value = first[row * width];
    deltas[row] = static_cast<int64_t>(value - previous);
    previous = value;
  }
}

}  // namespace

BatchBuilder::BatchBuilder(uint32_t source, Publish publish, SegmentLimits limits)
    : source_(source),
      publish_(std::move(publish)),
      limits_(limits),
      full_bytes_(std::min(kFullBytes, limits.bytes)) {}

BatchBuilder::TableId BatchBuilder::AddTable(v1::Schema schema) {
  const size_t width = schema.fields_size();
  tables_.push_back({.schema = std::move(schema), .width = width});
  if (labeller_) AddLabelsField(tables_.back());
  return tables_.size() - 1;
}

v1::Definitions& BatchBuilder::definitions() {
  if (definitions_ == nullptr) {
    definitions_ = google::protobuf::Arena::CreateMessage<v1::Definitions>(&arena_);
  }
  return *definitions_;
}

void BatchBuilder::MakeRoom(Table& table) {
  if (table.room == 0) {
    table.position = batch_tables_.size();
    batch_tables_.push_back(&table - tables_.data());
    if (table.schema_id == 0) {
      table.schema_id = ++schemas_;
      *definitions().add_schemas() = table.schema;
      staged_bytes_ += table.schema.ByteSizeLong();
    }
  }
  if (table.used + table.width > table.cells.size()) {
    table.cells.resize(std::max(table.cells.size() * 2, table.width * 4));
  }
  table.room = table.cells.size();
}

uint32_t BatchBuilder::String(std::string_view bytes) {
  if (bytes.empty()) return 0;
  if (const auto known = strings_.find(bytes); known != strings_.end()) return known->second;
  definitions().add_strings(bytes.data(), bytes.size());
  staged_bytes_ += bytes.size() + kOverheadBytes;
  return strings_.emplace(bytes, strings_.size() + 1).first->second;
}

uint32_t BatchBuilder::Module(const v1::Module& module) {
  const auto [entry, is_new] =
      modules_.try_emplace(module.SerializeAsString(), modules_.size() + 1);
  if (is_new) {
    *definitions().add_modules() = module;
    staged_bytes_ += entry->first.size() + kOverheadBytes;
  }
  return entry->second;
}

uint32_t BatchBuilder::Stack(std::span<const uint32_t> frames, v1::Stack::End end,
                             v1::Stack::Method method) {
  stack_key_.assign({static_cast<char>(end), static_cast<char>(method)});
  stack_key_.append(reinterpret_cast<const char*>(frames.data()), frames.size_bytes());
  const auto [entry, is_new] = stacks_.try_emplace(stack_key_, stacks_.size() + 1);
  if (is_new) {
    v1::Stack& stack = *definitions().add_stacks();
    stack.mutable_frames()->Add(frames.begin(), frames.end());
    stack.set_end(end);
    stack.set_method(method);
    staged_bytes_ += frames.size_bytes() + kOverheadBytes;
  }
  return entry->second;
}

void BatchBuilder::AddKernelSymbol(uint64_t address, uint64_t size, std::string_view name,
                                   std::string_view module) {
  uint8_t& sent = kernel_addresses_[address];
  if (std::exchange(sent, sent | kSymbolSent) & kSymbolSent) return;
  v1::KernelSymbol& symbol = *definitions().add_kernel_symbols();
  symbol.set_address(address);
  symbol.set_size(size);
  symbol.set_name(std::string(name));
  symbol.set_module(std::string(module));
  staged_bytes_ += symbol.ByteSizeLong();
}

void BatchBuilder::AddKernelString(uint64_t address, std::string_view text) {
  uint8_t& sent = kernel_addresses_[address];
  if (std::exchange(sent, sent | kStringSent) & kStringSent) return;
  v1::KernelString& string = *definitions().add_kernel_strings();
  string.set_address(address);
  string.set_text(std::string(text));
  staged_bytes_ += string.ByteSizeLong();
}

void BatchBuilder::AddLoss(std::string_view stage, std::optional<uint64_t> count, uint64_t time_ns,
                           std::optional<uint32_t> cpu) {
  if (count == 0) return;
  v1::Loss& loss = *batch_.add_losses();
  loss.set_stage(std::string(stage));
  if (count) loss.set_count(*count);
  if (cpu) loss.set_cpu(*cpu);
  loss.set_time_ns(time_ns);
  staged_bytes_ += 2 * kOverheadBytes;
}

void BatchBuilder::AddNote(std::string_view code, std::string_view text) {
  *batch_.add_notes() = MakeNote(code, text);
  staged_bytes_ += text.size() + kOverheadBytes;
}

void BatchBuilder::EncodeTable(Table& table) {
  v1::Table& encoded = *batch_.add_tables();
  const size_t rows = table.used / table.width;
  encoded.set_schema(table.schema_id);
  encoded.set_rows(rows);
  for (size_t field = 0; field < table.width; ++field) {
    v1::Column& column = *encoded.add_columns();
    EncodeColumn(table.cells.data() + field, table.width, rows, column);
    segment_bytes_ += 2 * static_cast<size_t>(column.deltas_size() + 1);
  }
  if (table.pid_column != 0) {
    v1::Column& column = *encoded.add_columns();
    EncodeColumn(table.labels.data(), 1, rows, column);
    segment_bytes_ += column.deltas_size() + 2;
  }
  table.used = table.room = 0;
  // Free the buffer: with hundreds of tables, each keeping its peak size would add up.
  if (tables_.size() > 16) table.cells = table.labels = {};
}

void BatchBuilder::Flush(uint64_t watermark_ns) {
  if (staged_bytes_ == 0 && watermark_ns < watermark_ns_ + kBareWatermarkPeriodNs) return;
  watermark_ns_ = std::max(watermark_ns_, watermark_ns);
  if (segment_bytes_ == 0) {
    batch_.set_starts_segment(true);
    segment_start_ns_ = NowNs();
  }
  batch_.set_source(source_);
  batch_.set_watermark_ns(watermark_ns_);
  if (labeller_) LabelRows();
  for (const TableId id : batch_tables_) EncodeTable(tables_[id]);
  if (batch_tables_.size() > 1) batch_.mutable_order()->Add(order_.begin(), order_.end());
  batch_.unsafe_arena_set_allocated_definitions(std::exchange(definitions_, nullptr));
  segment_bytes_ += kMessageOverheadBytes + batch_.order_size() +
                    batch_.definitions().ByteSizeLong() +
                    2 * kOverheadBytes * (batch_.losses_size() + batch_.notes_size());

  publish_(batch_, order_.size());

  if (batch_.unsafe_arena_release_definitions() != nullptr) arena_.Reset();
  batch_.Clear();
  batch_tables_.clear();
  order_.clear();
  last_row_ = nullptr;
  staged_bytes_ = 0;
  if (segment_bytes_ >= limits_.bytes || NowNs() - segment_start_ns_ >= limits_.age_ns) {
    StartSegment();
  }
}

void BatchBuilder::StartSegment() {
  ++segment_;
  segment_bytes_ = 0;
  schemas_ = 0;
  for (Table& table : tables_) table.schema_id = 0;
  strings_.clear();
  modules_.clear();
  labels_.clear();
  stacks_.clear();
  frames_.clear();
  kernel_addresses_.clear();
}

}  // namespace tracerd::inline stream
