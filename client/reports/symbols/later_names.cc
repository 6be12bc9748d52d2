#include "client/reports/symbols/later_names.h"

#include <algorithm>
#include <numeric>

#include "client/reports/fanout.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline reports::inline symbols {
namespace {

// A copy of a segment with better frames. It has more strings, so their ids differ; all others are
// the same.
class NamedSegment {
 public:
  explicit NamedSegment(const Segment& original) : copy_(original.stream(), original.source()) {}

  Status CatchUp(const Segment& original, BinaryFinder& finder) {
    if (string_ids_.size() > original.strings() && copy_.frames() == original.frames() &&
        copy_.stacks() == original.stacks()) {
      return OkStatus();
    }
    while (string_ids_.size() <= original.strings()) {
      string_ids_.push_back(String(original.text(string_ids_.size())));
    }
    for (size_t id = copy_.frames() + 1; id <= original.frames(); ++id) {
      AddFrame(original, original.frame(id), finder);
    }
    for (size_t id = copy_.stacks() + 1; id <= original.stacks(); ++id) {
      *added_.add_stacks() = original.stack(id);
    }
    return copy_.Define(std::exchange(added_, {}));
  }

  Status AddLabelsOf(const Rows& rows) {
    const uint64_t* ids = rows.column(LabelsField(rows.schema));
    const uint64_t highest = std::min(
        std::accumulate(ids + rows.begin, ids + rows.end, labels_, std::ranges::max), kMaxLabels);
    if (highest == labels_) return OkStatus();
    while (labels_ < highest) *added_.add_labels() = rows.segment.labels(++labels_);
    return copy_.Define(std::exchange(added_, {}));
  }

  const Segment& segment() const { return copy_; }
  uint32_t StringId(uint64_t original) const {
    return original < string_ids_.size() ? string_ids_[original] : 0;
  }

 private:
  // No recording has this many; a damaged id must not fill the memory.
  static constexpr uint32_t kMaxModules = 1 << 20;
  static constexpr uint64_t kMaxLabels = 1 << 18;

  uint32_t String(std::string_view text) {
    if (text.empty()) return 0;
    const auto [entry, is_new] = strings_.try_emplace(std::string(text), strings_.size() + 1);
    if (is_new) added_.add_strings(entry->first);
    return entry->second;
  }

  void AddFrame(const Segment& original, const v1::Frame& recorded, BinaryFinder& finder) {
    while (modules_ < std::min(recorded.module(), kMaxModules)) {
      *added_.add_modules() = original.module(++modules_);
    }
    v1::Frame& frame = *added_.add_frames() = recorded;
    for (v1::Location& location : *frame.mutable_locations()) {
      location.set_function(StringId(location.function()));
      location.set_raw_name(StringId(location.raw_name()));
      location.set_file(StringId(location.file()));
    }
    const bool has_lines = !frame.locations().empty() && frame.locations(0).file() != 0;
    // An offset cannot be turned into an address by a debug file, whose own offsets differ.
    if (has_lines || frame.module() == 0 || frame.unnamed() == v1::Frame::HIDDEN ||
        frame.address_is_file_offset()) {
      return;
    }
    const StatusOr<FoundBinary>& found = finder.ForNames(original.module(frame.module()));
    if (found.ok()) Rename(frame, found->binary.Name(frame.address() - found->bias));
  }

  void Rename(v1::Frame& frame, const AddressName& name) {
    if (name.locations.empty()) return;
    frame.clear_locations();
    frame.set_unnamed(v1::Frame::NAMED);
    frame.set_function_offset(name.function_offset);
    for (const SourceLocation& source : name.locations) {
      v1::Location& location = *frame.add_locations();
      location.set_function(String(source.function));
      location.set_raw_name(String(source.raw_name));
      location.set_file(String(source.file));
      location.set_line(source.line);
    }
  }

  Segment copy_;
  v1::Definitions added_;
  std::vector<uint32_t> string_ids_;
  StringMap<uint32_t> strings_;
  uint32_t modules_ = 0;
  uint64_t labels_ = 0;
};

class LaterNames : public Fanout {
 public:
  LaterNames(std::shared_ptr<BinaryFinder> finder, std::shared_ptr<Consumer> next)
      : finder_(std::move(finder)), next_(std::move(next)) {
    Add(*next_);
  }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != "sample" && rows.schema.type() != "call_count") {
      return next_->OnRows(rows);
    }
    auto& named = rows.segment.State<NamedSegment>(this, rows.segment);
    if (status_.ok()) status_ = named.CatchUp(rows.segment, *finder_);
    if (status_.ok()) status_ = named.AddLabelsOf(rows);
    if (!status_.ok()) return;

    // The first column is the zeros that stand for a missing field.
    const size_t count = rows.end - rows.begin;
    cells_.assign(count, 0);
    const auto& fields = rows.schema.proto().fields();
    for (int field = 0; field < fields.size(); ++field) {
      const v1::Field::Type type = fields[field].type();
      const bool is_string = type == v1::Field::STRING || type == v1::Field::BYTES;
      for (size_t row = rows.begin; row < rows.end; ++row) {
        const uint64_t value = rows.value(row, field);
        cells_.push_back(is_string ? named.StringId(value) : value);
      }
    }
    next_->OnRows({named.segment(), rows.schema, cells_.data(), count, 0, count});
  }

  Status Finish() override { return status_.ok() ? next_->Finish() : status_; }

 private:
  std::shared_ptr<BinaryFinder> finder_;
  std::shared_ptr<Consumer> next_;
  std::vector<uint64_t> cells_;
  Status status_;
};

}  // namespace

std::unique_ptr<Consumer> WithLaterNames(std::shared_ptr<BinaryFinder> finder,
                                         std::shared_ptr<Consumer> consumer) {
  return std::make_unique<LaterNames>(std::move(finder), std::move(consumer));
}

}  // namespace tracerd::inline reports::inline symbols
