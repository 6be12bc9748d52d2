#include "daemon/stacks/runtimes/managed_frames.h"

#include "lib/base/units.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kMaxFrameTableBytes = 32 * kMiB;

}  // namespace

ManagedFrames::ManagedFrames() : file_(Fd(), nullptr, std::make_shared<FileRecord>()) {
  file_.record().kind = v1::Module::MANAGED;
  // This keeps the helper from being asked about the file.
  file_.record().failure = v1::Frame::NO_SYMBOL;
}

CodeAddress ManagedFrames::Add(std::string_view runtime, const ManagedFrame& frame) {
  const auto known = indexes_.find(Key(runtime, frame.function, frame.file, frame.line));
  if (known != indexes_.end()) return {&file_, known->second};
  const ManagedFrame& kept = entries_.emplace_back(Entry{runtime, frame}).frame;
  indexes_.emplace(Key(runtime, kept.function, kept.file, kept.line), entries_.size() - 1);
  bytes_ += sizeof(Entry) + sizeof(Key) + kept.function.size() + kept.file.size();
  return {&file_, entries_.size() - 1};
}

uint32_t ManagedFrames::AddToStream(BatchBuilder& builder, CodeAddress address) const {
  return builder.Frame(generation(), address.offset, [&](v1::Frame& frame) {
    const Entry& entry = entries_[address.offset];
    v1::Module module;
    module.set_kind(v1::Module::MANAGED);
    module.set_path(entry.frame.file);
    module.set_runtime(std::string(entry.runtime));
    frame.set_module(builder.Module(module));
    v1::Location& location = *frame.add_locations();
    location.set_function(builder.String(entry.frame.function));
    if (!entry.frame.file.empty()) location.set_file(builder.String(entry.frame.file));
    location.set_line(entry.frame.line);
  });
}

void ManagedFrames::Trim() {
  if (bytes_ <= kMaxFrameTableBytes) return;
  indexes_.clear();
  entries_.clear();
  bytes_ = 0;
  file_.record().frame_key = NewFileKey();
}

}  // namespace tracerd::inline stacks
