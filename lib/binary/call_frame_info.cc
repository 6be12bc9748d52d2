#include "lib/binary/call_frame_info.h"

#include <dwarf.h>

#include <cstdlib>
#include <memory>
#include <span>

#include "lib/binary/bytes.h"

namespace tracerd::inline binary {
namespace {

// With its place in the map, and a usual number of saved registers.
constexpr size_t kRowBytes = 192;

using FramePointer = std::unique_ptr<Dwarf_Frame, decltype(&free)>;

FramePointer FrameAt(Dwarf_CFI* table, uint64_t address) {
  Dwarf_Frame* frame = nullptr;
  if (table == nullptr || dwarf_cfi_addrframe(table, address, &frame) != 0) frame = nullptr;
  return {frame, free};
}

struct RegisterRule {
  enum { kUnchanged, kUndefined, kUnreadable, kValue } kind;
  RuleValue value;
};

RegisterRule ReadRegister(Dwarf_Frame* frame, int number, const ExpressionContext& context) {
  Dwarf_Op storage[3];
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(frame, number, storage, &operations, &count) != 0) {
    return {RegisterRule::kUnreadable};
  }
  if (count == 0) return {operations ? RegisterRule::kUndefined : RegisterRule::kUnchanged};
  const std::optional<RuleValue> value = ReduceLocation({operations, count}, context);
  if (!value) return {RegisterRule::kUnreadable};
  return {RegisterRule::kValue, *value};
}

}  // namespace

CallFrameInfo::CallFrameInfo(const ElfFile& file)
    : table_(dwarf_getcfi_elf(file.handle())),
      owns_table_(true),
      architecture_(ArchitectureOf(file.machine())) {}

CallFrameInfo::CallFrameInfo(Dwarf* dwarf, uint16_t machine)
    : table_(dwarf_getcfi(dwarf)), owns_table_(false), architecture_(ArchitectureOf(machine)) {}

CallFrameInfo::~CallFrameInfo() {
  if (owns_table_) dwarf_cfi_end(table_);
}

const CallFrameInfo::Row* CallFrameInfo::KnownRow(uint64_t address) const {
  const auto row = rows_.upper_bound(address);
  return row != rows_.end() && row->second.start <= address ? &row->second : nullptr;
}

bool CallFrameInfo::Covers(uint64_t address) {
  return KnownRow(address) != nullptr || FrameAt(table_, address) != nullptr;
}

size_t CallFrameInfo::memory_bytes() const { return rules_.size() * kRowBytes; }

UnwindRule CallFrameInfo::RuleAt(uint64_t address) {
  if (const Row* row = KnownRow(address)) return *row->rule;
  const FramePointer frame = FrameAt(table_, address);
  if (!frame || architecture_ == nullptr) return {};
  bool address_matters = false;
  UnwindRule rule =
      RuleOf(frame.get(), {architecture_->program_counter, address, &address_matters});
  // The start that libdw gives is too early for a row that follows DW_CFA_restore_state.
  Dwarf_Addr end = 0;
  dwarf_frame_info(frame.get(), nullptr, &end, nullptr);
  if (address_matters || end <= address) return rule;
  Row& row = rows_[end];
  row.start = address;
  if (row.rule == nullptr || *row.rule != rule) row.rule = &rules_.emplace_back(rule);
  return rule;
}

UnwindRule CallFrameInfo::RuleOf(Dwarf_Frame* frame, const ExpressionContext& context) const {
  bool is_signal = false;
  const int column = dwarf_frame_info(frame, nullptr, nullptr, &is_signal);
  if (column < 0 || column >= kRegisterCount) return {};

  RegisterRule returns = ReadRegister(frame, column, context);
  if (returns.kind == RegisterRule::kUndefined) return {.kind = UnwindRule::kOutermost};
  if (returns.kind == RegisterRule::kUnchanged && column != architecture_->program_counter) {
    returns = {RegisterRule::kValue, RuleValue::Of(column, 0)};
  }
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (returns.kind != RegisterRule::kValue || dwarf_frame_cfa(frame, &operations, &count) != 0) {
    return {};
  }
  const std::optional<RuleValue> frame_address = ReduceValue({operations, count}, context);
  if (!frame_address || frame_address->base == RuleValue::kFrameAddress) return {};

  UnwindRule rule{.kind = is_signal ? UnwindRule::kSignal : UnwindRule::kCall,
                  .frame_address = *frame_address,
                  .return_address = returns.value};
  for (uint8_t number = 0; number < architecture_->program_counter; ++number) {
    const bool wanted = is_signal ? number != architecture_->stack_pointer
                                  : (architecture_->preserved_registers >> number & 1) != 0;
    if (!wanted) continue;
    // "Undefined" counts as unchanged: it is libdw's default for x86-64's rbx.
    const RegisterRule saved = ReadRegister(frame, number, context);
    if (saved.kind == RegisterRule::kValue || saved.kind == RegisterRule::kUnreadable) {
      rule.saved.push_back({number, saved.value});
    }
  }
  return rule;
}

std::optional<uint64_t> IndexedFunctionBefore(const ElfFile& file, uint64_t address) {
  // Version 1 with the encodings that every linker uses, then a pointer and a count, then pairs
  // of 32-bit offsets from the header: a function's, and its description's.
  constexpr std::string_view kUsualStart = "\x01\x1b\x03\x3b";
  constexpr size_t kHeaderSize = 12;
  constexpr size_t kEntrySize = 8;
  const uint64_t base = file.frame_index().address;
  const std::string_view index = file.BytesAt(base, file.frame_index().size);
  if (index.size() < kHeaderSize || !index.starts_with(kUsualStart)) return std::nullopt;
  size_t low = 0;
  size_t high =
      std::min<size_t>(LoadAt<uint32_t>(index, 8), (index.size() - kHeaderSize) / kEntrySize);
  std::optional<uint64_t> found;
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    const uint64_t start = base + LoadAt<int32_t>(index, kHeaderSize + middle * kEntrySize);
    if (start <= address) {
      found = start;
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return found;
}

}  // namespace tracerd::inline binary
