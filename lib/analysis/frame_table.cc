#include "lib/analysis/frame_table.h"

#include <atomic>

#include "lib/stream/frame_names.h"
#include "lib/stream/id_slots.h"

namespace tracerd::inline analysis {
namespace {

// Beside its frames: its places in the table, and in a profile.
constexpr size_t kStackBytes = 160;
// Beside its texts, for a frame, a function, a file or a module.
constexpr size_t kEntryBytes = 128;

uint64_t NextSerial() {
  static std::atomic<uint64_t> serial{0};
  return ++serial;
}

// To grow, a map hashes its keys again, which for these means a cache miss for each. So while it is
// of middle size, it skips every other doubling.
template <typename Map>
Map& WithRoom(Map& map) {
  for (const size_t size : {3'000, 12'000, 48'000}) {
    if (map.size() == size) map.reserve(4 * size);
  }
  return map;
}

}  // namespace

struct FrameTable::SegmentIds {
  uint64_t serial = 0;
  std::vector<FrameId> frames;
  std::vector<StackId> stacks;
  // A function has many frames, and these spare each the hashing of its names.
  absl::flat_hash_map<uint32_t, ModuleId> modules;
  // These two are by string. A name is seldom in two modules, so only its last function is kept.
  std::vector<FileId> files;
  std::vector<std::pair<ModuleId, FunctionId>> functions;
};

FrameTable::FrameTable() : serial_(NextSerial()) {
  v1::Module none;
  none.set_kind(v1::Module::UNKNOWN);
  const ModuleId module = InternModule(none);
  InternFile("");
  for (const std::string_view name : {"[unknown]", "[truncated]"}) {
    const FunctionId function = InternFunction(module, name, "", false);
    functions_[function].only_inlined = false;
    frames_.push_back({.module = module, .locations = {{.function = function}}});
  }
}

FrameTable::SegmentIds& FrameTable::IdsOf(const Segment& segment) const {
  auto& ids = segment.State<SegmentIds>(&serial_);
  if (ids.serial != serial_) ids = {.serial = serial_};
  return ids;
}

FrameId FrameTable::AddFrame(const Segment& segment, uint64_t frame_id) {
  return AddFrame(segment, IdsOf(segment), frame_id);
}

FrameId FrameTable::AddFrame(const Segment& segment, SegmentIds& ids, uint64_t frame_id) {
  if (frame_id == 0 || frame_id > segment.frames()) return kUnknownFrame;
  FrameId& slot = SlotFor(ids.frames, frame_id, segment.frames());
  if (slot == kEmptySlot) slot = InternFrame(segment, segment.frame(frame_id));
  return slot;
}

StackId FrameTable::AddStack(const Segment& segment, uint64_t stack_id) {
  SegmentIds& ids = IdsOf(segment);
  StackId& slot = SlotFor(ids.stacks, stack_id, segment.stacks());
  if (slot != kEmptySlot) return slot;

  const v1::Stack& defined = segment.stack(stack_id);
  Stack stack{.end = defined.end()};
  stack.frames.reserve(defined.frames_size() + 1);
  for (const uint32_t id : defined.frames()) {
    const bool is_known = id < ids.frames.size() && ids.frames[id] != kEmptySlot;
    stack.frames.push_back(is_known ? ids.frames[id] : AddFrame(segment, ids, id));
  }
  if (stack.frames.empty()) stack.frames.push_back(kUnknownFrame);
  if (IsCut(stack.end)) stack.frames.push_back(kTruncatedFrame);

  // The key points into the vector's storage, which moving the vector leaves in place.
  const auto enter = [&] {
    return WithRoom(stack_ids_)
        .try_emplace({absl::MakeConstSpan(stack.frames), stack.end}, stacks_.size());
  };
  auto [entry, is_new] = enter();
  if (is_new && !stack_room_.Take(kStackBytes + stack.frames.size() * sizeof(FrameId))) {
    stack_ids_.erase(entry);
    if (stack.frames.size() > 1) {
      stack = {.frames = {stack.frames.front(), kTruncatedFrame}, .end = v1::Stack::SHED};
    }
    std::tie(entry, is_new) = enter();
  }
  if (is_new) stacks_.push_back(std::move(stack));
  return slot = entry->second;
}

void FrameTable::Rename(FrameId nameless, FrameId named) {
  if (nameless > kTruncatedFrame) frames_[nameless] = frames_[named];
}

FrameId FrameTable::InternFrame(const Segment& segment, const v1::Frame& defined) {
  SegmentIds& ids = IdsOf(segment);
  const auto [module, is_new_module] = ids.modules.try_emplace(defined.module(), 0);
  if (is_new_module && defined.module() != 0)
    module->second = InternModule(segment.module(defined.module()));
  Frame frame{.module = module->second,
              .address = defined.address(),
              .function_offset = defined.function_offset(),
              .address_is_file_offset = defined.address_is_file_offset()};
  const auto stand_in = [&] {
    return InternFunction(frame.module, FunctionNameOf(segment, defined), "", false);
  };
  const auto function_of = [&](const v1::Location& location) {
    const std::string_view name = segment.text(location.function());
    if (name.empty()) return stand_in();
    auto& known = ids.functions[location.function()];
    if (known.first != frame.module) {
      known = {frame.module,
               InternFunction(frame.module, name, segment.text(location.raw_name()), true)};
    }
    return known.second;
  };
  const auto file_of = [&](const v1::Location& location) {
    FileId& slot = SlotFor(ids.files, location.file(), segment.strings());
    if (slot == kEmptySlot) slot = InternFile(segment.text(location.file()));
    return slot;
  };
  ids.functions.resize(segment.strings() + 1, {kEmptySlot, 0});
  for (const v1::Location& location : defined.locations()) {
    frame.locations.push_back(
        {.function = function_of(location), .file = file_of(location), .line = location.line()});
  }
  if (frame.locations.empty()) frame.locations.push_back({.function = stand_in()});
  functions_[frame.function()].only_inlined = false;

  // A managed frame has no address, and so is known by its line.
  const bool is_managed = modules_[frame.module].kind() == v1::Module::MANAGED;
  const uint64_t place = is_managed ? frame.locations.front().line : frame.address;
  const auto [entry, is_new] =
      WithRoom(frame_ids_).try_emplace({frame.module, place, frame.function()}, frames_.size());
  if (!is_new) return entry->second;
  if (!TakeFrameRoom(frame.locations.size() * sizeof(Location))) {
    frame_ids_.erase(entry);
    return kUnknownFrame;
  }
  frames_.push_back(std::move(frame));
  return entry->second;
}

// The constructor's entries, whose ids are 0, stand in for those that find no room.
bool FrameTable::TakeFrameRoom(size_t bytes) {
  return frames_.size() <= kTruncatedFrame || frame_room_.Take(kEntryBytes + bytes);
}

ModuleId FrameTable::InternModule(const v1::Module& module) {
  std::string key = module.SerializeAsString();
  if (const auto found = module_ids_.find(key); found != module_ids_.end()) return found->second;
  if (!TakeFrameRoom(2 * key.size())) return 0;
  modules_.push_back(module);
  return module_ids_[std::move(key)] = modules_.size() - 1;
}

FileId FrameTable::InternFile(std::string_view path) {
  if (const auto found = file_ids_.find(path); found != file_ids_.end()) return found->second;
  if (!TakeFrameRoom(2 * path.size())) return kNoFile;
  files_.emplace_back(path);
  return file_ids_[files_.back()] = files_.size() - 1;
}

FunctionId FrameTable::InternFunction(ModuleId module, std::string_view name,
                                      std::string_view raw_name, bool named) {
  const std::string& path = modules_[module].path();
  std::string key;
  key.reserve(path.size() + 1 + name.size());
  key.append(path).append(1, '\0').append(name);
  const auto [entry, is_new] =
      WithRoom(function_ids_).try_emplace(std::move(key), functions_.size());
  if (!is_new) return entry->second;
  if (!TakeFrameRoom(entry->first.size() + name.size() + raw_name.size())) {
    function_ids_.erase(entry);
    return 0;
  }
  functions_.push_back({.name = std::string(name),
                        .raw_name = std::string(raw_name),
                        .module = module,
                        .named = named});
  return entry->second;
}

void FrameTable::FunctionsOf(StackId id, Inlining inlining, std::vector<FunctionId>& path) const {
  path.clear();
  for (const FrameId frame : stacks_[id].frames) {
    if (inlining == Inlining::kMerge) {
      path.push_back(frames_[frame].function());
      continue;
    }
    for (const Location& location : frames_[frame].locations) path.push_back(location.function);
  }
}

}  // namespace tracerd::inline analysis
