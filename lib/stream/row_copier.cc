#include "lib/stream/row_copier.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <tuple>

#include "lib/stream/id_slots.h"

namespace tracerd::inline stream {
namespace {

constexpr uint64_t kLowestKernelAddress = 0xff00'0000'0000'0000;
// One owner for all copiers, since a copier's own address may later be that of another kind of
// owner.
constexpr char kOwner = 0;

}  // namespace

bool IsInKernel(const v1::Module& module, uint64_t address) {
  return module.kind() == v1::Module::KERNEL || module.kind() == v1::Module::KERNEL_MODULE ||
         module.kind() == v1::Module::BPF || address >= kLowestKernelAddress;
}

v1::Module HiddenKernel() {
  v1::Module kernel;
  kernel.set_kind(v1::Module::KERNEL);
  kernel.set_path("[kernel]");
  return kernel;
}

struct RowCopier::Ids {
  uint64_t serial = 0;
  std::vector<uint32_t> strings;
  std::vector<uint32_t> frames;
  std::vector<uint32_t> stacks;
  absl::flat_hash_map<uint64_t, uint32_t> modules;
  absl::flat_hash_map<uint64_t, uint32_t> labels;
};

struct RowCopier::Plan {
  uint64_t serial = 0;
  BatchBuilder::TableId table = 0;
  std::vector<int> time_fields;
};

RowCopier::RowCopier(uint32_t source, BatchBuilder::Publish publish, CopyOptions options)
    : source_(source), publish_(std::move(publish)), options_(std::move(options)) {
  StartSegment();
}

void RowCopier::StartSegment() {
  static std::atomic<uint64_t> last_serial = 0;
  serial_ = ++last_serial;
  builder_.emplace(source_, publish_, SegmentLimits{.bytes = SIZE_MAX});
  tables_.clear();
  labels_.clear();
}

RowCopier::Ids& RowCopier::IdsOf(const Segment& segment) const {
  Ids& ids = segment.State<Ids>(&kOwner);
  if (ids.serial != serial_) ids = {.serial = serial_};
  return ids;
}

BatchBuilder::TableId RowCopier::Table(const v1::Schema& schema) {
  const auto [table, is_new] = tables_.try_emplace(schema.SerializeAsString());
  if (is_new) table->second = builder_->AddTable(schema);
  return table->second;
}

const RowCopier::Plan& RowCopier::PlanOf(const RowSchema& schema) {
  Plan& plan = schema.State<Plan>(&kOwner);
  if (plan.serial == serial_) return plan;
  plan = {serial_, Table(schema.proto()), {0}};
  // An event's own fields are the kernel's, whatever their names.
  if (!schema.proto().format().empty()) return plan;
  for (const std::string_view name : {"start_ns", "end_ns"}) {
    if (const int field = schema.Field(name); field != kNoField) plan.time_fields.push_back(field);
  }
  return plan;
}

uint32_t RowCopier::String(const Segment& segment, uint64_t id) {
  return String(segment, IdsOf(segment), id);
}

uint32_t RowCopier::String(const Segment& segment, Ids& ids, uint64_t id) {
  uint32_t& slot = SlotFor(ids.strings, id, segment.strings());
  if (slot == kEmptySlot) slot = builder_->String(segment.text(id));
  return slot;
}

uint32_t RowCopier::HiddenKernelFrame() {
  return builder_->Frame(0, 0, [this](v1::Frame& frame) {
    frame.set_module(builder_->Module(HiddenKernel()));
    frame.set_unnamed(v1::Frame::HIDDEN);
  });
}

uint32_t RowCopier::Frame(const Segment& segment, uint64_t id) {
  return Frame(segment, IdsOf(segment), id);
}

uint32_t RowCopier::Frame(const Segment& segment, Ids& ids, uint64_t id) {
  if (id == 0 || id > segment.frames()) return 0;
  uint32_t& slot = SlotFor(ids.frames, id, segment.frames());
  if (slot == kEmptySlot) slot = DefineFrame(segment, ids, segment.frame(id));
  return slot;
}

uint32_t RowCopier::DefineFrame(const Segment& segment, Ids& ids, const v1::Frame& frame) {
  const v1::Module& module = segment.module(frame.module());
  if (options_.hides_kernel && IsInKernel(module, frame.address())) return HiddenKernelFrame();
  const bool awaits_name = module.kind() == v1::Module::JIT && frame.locations().empty();
  if (awaits_name && options_.late_name) {
    const std::optional<LateName> name = options_.late_name(module, frame.address());
    if (name && !name->frame.locations().empty()) {
      return DefineFrame(name->segment, IdsOf(name->segment), name->frame);
    }
  }
  const bool merges = options_.merges_addresses && (!awaits_name || options_.late_name);
  const auto [known, is_new] = ids.modules.try_emplace(frame.module(), 0);
  if (is_new && frame.module() != 0) known->second = builder_->Module(module);
  const uint32_t module_id = known->second;

  const auto string = [&](uint32_t id) { return String(segment, ids, id); };
  uint64_t key = absl::HashOf(module_id, frame.unnamed(), frame.address_is_file_offset());
  for (const v1::Location& location : frame.locations()) {
    key = absl::HashOf(key, string(location.function()), string(location.file()), location.line());
  }
  const uint64_t entry = frame.address() - frame.function_offset();
  // Readers tell frames apart by address, so each line keeps the first that was seen in it.
  const bool keeps_address = !merges || frame.locations_size() > 1 ||
                             (!frame.locations().empty() && frame.locations(0).line() != 0);
  const uint64_t place = merges ? entry : frame.address();
  return builder_->Frame(key | 1, place, [&](v1::Frame& copy) {
    copy = frame;
    copy.set_module(module_id);
    for (v1::Location& location : *copy.mutable_locations()) {
      location.set_function(string(location.function()));
      location.set_raw_name(string(location.raw_name()));
      location.set_file(string(location.file()));
    }
    if (keeps_address) return;
    copy.set_address(entry);
    copy.clear_function_offset();
  });
}

uint32_t RowCopier::Stack(const Segment& segment, uint64_t id) {
  if (id == 0 || id > segment.stacks()) return 0;
  Ids& ids = IdsOf(segment);
  uint32_t& slot = SlotFor(ids.stacks, id, segment.stacks());
  if (slot != kEmptySlot) return slot;
  const v1::Stack& stack = segment.stack(id);
  frames_.clear();
  for (const uint32_t frame : stack.frames()) {
    const uint32_t copy = Frame(segment, ids, frame);
    // The kernel's frames come first, and how many there are is hidden too.
    const bool repeats =
        options_.hides_kernel && frames_.size() == 1 && frames_[0] == copy &&
        IsInKernel(segment.module(segment.frame(frame).module()), segment.frame(frame).address());
    if (!repeats) frames_.push_back(copy);
  }
  return slot = builder_->Stack(frames_, stack.end(), stack.method());
}

uint32_t RowCopier::Labels(const Segment& segment, uint64_t id) {
  if (id == 0) return 0;
  const auto [known, is_new] = IdsOf(segment).labels.try_emplace(id, 0);
  if (is_new) known->second = Labels(segment.labels(id));
  return known->second;
}

uint32_t RowCopier::Labels(v1::TaskLabels labels) {
  if (options_.edit_labels) options_.edit_labels(labels);
  const auto [known, is_new] = labels_.try_emplace(labels.SerializeAsString(), 0);
  if (is_new) {
    known->second = builder_->Labels(std::make_shared<const v1::TaskLabels>(std::move(labels)));
  }
  return known->second;
}

void RowCopier::CopyKernelNames(const Segment& segment, uint64_t address) {
  if (address < kLowestKernelAddress || options_.hides_kernel) return;
  if (const v1::KernelSymbol* symbol = segment.kernel_symbol(address)) {
    builder_->AddKernelSymbol(symbol->address(), symbol->size(), symbol->name(), symbol->module());
  }
  if (const std::string* text = segment.kernel_string(address)) {
    builder_->AddKernelString(address, *text);
  }
}

uint64_t* RowCopier::CopyRow(const Rows& rows, size_t row, int64_t shift_ns) {
  const Segment& segment = rows.segment;
  const Plan& plan = PlanOf(rows.schema);
  cells_.clear();
  for (int i = 0; const v1::Field& field : rows.schema.proto().fields()) {
    uint64_t value = rows.value(row, i++);
    if (field.type() == v1::Field::BYTES && field.element_size() == sizeof(uint64_t)) {
      const std::string_view bytes = segment.text(value);
      for (size_t at = 0; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
        uint64_t element = 0;
        std::memcpy(&element, &bytes[at], sizeof(element));
        CopyKernelNames(segment, element);
      }
    }
    if (field.type() == v1::Field::STRING || field.type() == v1::Field::BYTES) {
      value = String(segment, value);
    } else if (field.type() == v1::Field::FRAME) {
      value = Frame(segment, value);
    } else if (field.type() == v1::Field::STACK) {
      value = Stack(segment, value);
    } else if (field.type() == v1::Field::LABELS) {
      value = Labels(segment, value);
    } else {
      CopyKernelNames(segment, value);
    }
    cells_.push_back(value);
  }
  for (const int field : plan.time_fields) {
    if (cells_[field] != 0 && cells_[field] != kNever) cells_[field] += shift_ns;
  }
  uint64_t* copy = builder_->AddRow(plan.table);
  std::ranges::copy(cells_, copy);
  return copy;
}

void RowCopier::CopyLoss(const v1::Loss& loss, int64_t shift_ns) {
  builder_->AddLoss(loss.stage(), loss.has_count() ? std::optional(loss.count()) : std::nullopt,
                    loss.time_ns() + shift_ns,
                    loss.has_cpu() ? std::optional(loss.cpu()) : std::nullopt);
}

}  // namespace tracerd::inline stream
