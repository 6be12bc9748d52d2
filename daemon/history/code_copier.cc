#include "daemon/history/code_copier.h"

#include <absl/hash/hash.h>

#include "lib/stream/id_slots.h"
#include "lib/stream/wire_fields.h"

namespace tracerd::inline history {
namespace {

// Appends the locations of a serialised frame, with `string(id)` in place of each id.
template <typename String>
void CopyLocations(std::string_view frame, String string, std::string& location, std::string& out) {
  ForEachField(frame, [&](int field, uint64_t, std::string_view bytes) {
    if (field != v1::Frame::kLocationsFieldNumber) return;
    location.clear();
    ForEachField(bytes, [&](int part, uint64_t number, std::string_view) {
      AppendField(part, part == v1::Location::kLineFieldNumber ? number : string(number), location);
    });
    AppendField(field, location, out);
  });
}

}  // namespace

// All of a v1::Frame but its locations.
struct CodeCopier::FrameParts {
  uint64_t module = 0, address = 0, function_offset = 0, unnamed = 0, address_is_file_offset = 0;
  bool has_locations = false;

  static FrameParts Of(std::string_view frame) {
    FrameParts parts;
    ForEachField(frame, [&parts](int field, uint64_t number, std::string_view) {
      if (field == v1::Frame::kModuleFieldNumber) parts.module = number;
      if (field == v1::Frame::kAddressFieldNumber) parts.address = number;
      if (field == v1::Frame::kLocationsFieldNumber) parts.has_locations = true;
      if (field == v1::Frame::kFunctionOffsetFieldNumber) parts.function_offset = number;
      if (field == v1::Frame::kUnnamedFieldNumber) parts.unnamed = number;
      if (field == v1::Frame::kAddressIsFileOffsetFieldNumber) {
        parts.address_is_file_offset = number;
      }
    });
    return parts;
  }
  uint64_t entry() const { return address - function_offset; }
};

uint32_t CodeCopier::Define(int field, Ids& ids, std::string_view bytes) {
  const auto [known, is_new] = ids.try_emplace(absl::HashOf(bytes), ids.size() + 1);
  if (is_new) AppendField(field, bytes, definitions_);
  return known->second;
}

uint32_t CodeCopier::String(Input& input, uint64_t id) {
  const std::vector<std::string_view>& strings = input.code.strings();
  if (id == 0 || id > strings.size()) return 0;
  uint32_t& slot = SlotFor(input.strings, id, strings.size());
  if (slot != kEmptySlot) return slot;
  return slot = Define(v1::Definitions::kStringsFieldNumber, strings_, strings[id - 1]);
}

uint32_t CodeCopier::DefineFrame(const FrameParts& parts) {
  // A line has another address in each file. Only code that awaits its name is told apart by it.
  const bool is_by_address = !parts.has_locations && parts.function_offset != 0;
  const uint64_t key =
      absl::HashOf(parts.module, is_by_address ? parts.address : parts.entry(), parts.unnamed,
                   parts.address_is_file_offset, std::string_view(locations_));
  const auto [known, is_new] = frames_.try_emplace(key, frames_.size() + 1);
  if (!is_new) return known->second;
  std::string& frame = locations_;
  AppendField(v1::Frame::kModuleFieldNumber, parts.module, frame);
  AppendField(v1::Frame::kAddressFieldNumber, parts.address, frame);
  AppendField(v1::Frame::kFunctionOffsetFieldNumber, parts.function_offset, frame);
  AppendField(v1::Frame::kUnnamedFieldNumber, parts.unnamed, frame);
  AppendField(v1::Frame::kAddressIsFileOffsetFieldNumber, parts.address_is_file_offset, frame);
  AppendField(v1::Definitions::kFramesFieldNumber, frame, definitions_);
  return known->second;
}

uint32_t CodeCopier::HiddenKernelFrame() {
  return hidden_kernel_frame_ = DefineFrame(
             {.module = rows_.builder().Module(HiddenKernel()), .unnamed = v1::Frame::HIDDEN});
}

uint32_t CodeCopier::CopyLateName(const LateName& name) {
  const std::string frame = name.frame.SerializeAsString();
  FrameParts parts = FrameParts::Of(frame);
  parts.module = rows_.builder().Module(name.segment.module(parts.module));
  const auto string = [&](uint64_t id) {
    return Define(v1::Definitions::kStringsFieldNumber, strings_, name.segment.text(id));
  };
  CopyLocations(frame, string, location_, locations_);
  return DefineFrame(parts);
}

uint32_t CodeCopier::CopyFrame(Input& input, std::string_view frame) {
  const CopyOptions& options = rows_.options();
  FrameParts parts = FrameParts::Of(frame);
  const v1::Module& module = input.segment.module(parts.module);
  locations_.clear();
  if (options.hides_kernel && IsInKernel(module, parts.address)) return HiddenKernelFrame();
  if (options.late_name && module.kind() == v1::Module::JIT && !parts.has_locations) {
    if (const auto name = options.late_name(module, parts.address)) return CopyLateName(*name);
    parts.address = parts.entry();
    parts.function_offset = 0;
  }
  if (&module == &v1::Module::default_instance()) {
    parts.module = 0;
  } else {
    uint32_t& slot = SlotFor(input.modules, parts.module, parts.module);
    if (slot == kEmptySlot) slot = rows_.builder().Module(module);
    parts.module = slot;
  }
  CopyLocations(frame, [&](uint64_t id) { return String(input, id); }, location_, locations_);
  return DefineFrame(parts);
}

inline uint32_t CodeCopier::Frame(Input& input, uint64_t id) {
  const std::vector<std::string_view>& frames = input.code.frames();
  if (id == 0 || id > frames.size()) return 0;
  uint32_t& slot = SlotFor(input.frames, id, frames.size());
  if (slot == kEmptySlot) slot = CopyFrame(input, frames[id - 1]);
  return slot;
}

uint32_t CodeCopier::Stack(Input& input, uint64_t id) {
  const std::vector<std::string_view>& stacks = input.code.stacks();
  if (id == 0 || id > stacks.size()) return 0;
  uint32_t& slot = SlotFor(input.stacks, id, stacks.size());
  if (slot != kEmptySlot) return slot;
  stack_.clear();
  ForEachField(stacks[id - 1], [&](int field, uint64_t number, std::string_view ids) {
    if (field != v1::Stack::kFramesFieldNumber) return AppendField(field, number, stack_);
    constexpr size_t kLongestId = 5;
    if (stack_frames_.size() < kLongestId * ids.size()) {
      stack_frames_.resize(kLongestId * ids.size());
    }
    auto* const start = reinterpret_cast<uint8_t*>(stack_frames_.data());
    uint8_t* end = start;
    for (uint64_t frame = 0, last = 0; TakeVarint(ids, frame);) {
      const uint32_t copy = Frame(input, frame);
      // How many frames the kernel has is hidden too.
      if (std::exchange(last, copy) == copy && copy == hidden_kernel_frame_ && copy != 0) continue;
      end = google::protobuf::io::CodedOutputStream::WriteVarint32ToArray(copy, end);
    }
    AppendField(field, std::string_view(stack_frames_.data(), end - start), stack_);
  });
  return slot = Define(v1::Definitions::kStacksFieldNumber, stacks_, stack_);
}

}  // namespace tracerd::inline history
