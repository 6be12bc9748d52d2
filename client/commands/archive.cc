#include "client/commands/archive.h"

#include <algorithm>
#include <map>
#include <set>

#include "client/cli/terminal.h"
#include "client/reports/annotate/local_files.h"
#include "client/reports/destination.h"
#include "lib/analysis/profile_fold.h"
#include "lib/base/units.h"

namespace tracerd::inline commands {
namespace {

class ProfileArchiver : public Archiver {
 public:
  explicit ProfileArchiver(BinarySearch search) : finder_(std::move(search)) {}

  void OnRows(const Rows& rows) override { fold_.OnRows(rows); }

  // Called as each stream ends, so it gives only what is new.
  std::vector<v1::ArchivedFile> TakeFiles() override {
    AddCode();
    const size_t functions = files_.size();
    const size_t unreadable = AddSources();
    uint64_t bytes = 0;
    for (const v1::ArchivedFile& file : files_) bytes += file.content().size();
    PrintNote(fmt::format(
        "archived {} functions and {} source files, {} in all{}", functions,
        files_.size() - functions, FormatSize(bytes),
        unreadable == 0 ? "" : fmt::format("; {} more source files cannot be read", unreadable)));
    return std::exchange(files_, {});
  }

 private:
  void AddCode() {
    const FrameTable& table = fold_.table();
    // For each function, its frame with the highest address.
    std::map<std::pair<ModuleId, uint64_t>, const FrameTable::Frame*> functions;
    for (FrameId id = 0; id < table.frames(); ++id) {
      const FrameTable::Frame& frame = table.frame(id);
      const FrameTable::Frame*& last = functions[{frame.module, frame.entry()}];
      if (last == nullptr || frame.address > last->address) last = &frame;
    }
    std::set<ModuleId> reported;
    for (const auto& [key, frame] : functions) {
      if (!taken_functions_.insert(key).second) continue;
      const v1::Module& module = table.module(frame->module);
      auto code = ReadFunctionCode(finder_, module, *frame, frame->address);
      if (code.ok()) {
        files_.push_back(*std::move(code));
      } else if (module.kind() == v1::Module::FILE && reported.insert(frame->module).second) {
        PrintNote("not archived: " + MessageOf(code.status()));
      }
    }
  }

  // Returns how many could not be read.
  size_t AddSources() {
    const FrameTable& table = fold_.table();
    std::map<FileId, ModuleId> sources;
    for (FrameId id = 0; id < table.frames(); ++id) {
      for (const FrameTable::Location& location : table.frame(id).locations) {
        if (location.file != FrameTable::kNoFile) sources[location.file] = table.frame(id).module;
      }
    }
    size_t unreadable = 0;
    for (const auto& [file, module] : sources) {
      if (!taken_sources_.insert(file).second) continue;
      auto source = ReadSourceFile(table.file(file));
      if (!source.ok()) {
        ++unreadable;
        continue;
      }
      const StatusOr<FoundBinary>& binary = finder_.ForCode(table.module(module));
      if (binary.ok()) source->set_binary_modified_ns(ModifiedNs(binary->path));
      files_.push_back(*std::move(source));
    }
    return unreadable;
  }

  BinaryFinder finder_;
  ProfileFold fold_;
  std::set<std::pair<ModuleId, uint64_t>> taken_functions_;
  std::set<FileId> taken_sources_;
  std::vector<v1::ArchivedFile> files_;
};

}  // namespace

Option ArchiveOption() {
  return {"archive", 0, "", "put sampled code and its sources in the recording, for annotate"};
}

StatusOr<std::unique_ptr<Archiver>> MakeArchiver(const Arguments& arguments) {
  if (!arguments.Has("archive")) return nullptr;
  if (!WritesFormat(arguments, Format::kRecording)) {
    return Invalid("--archive adds to a recording: name one with -o FILE.tracer");
  }
  ASSIGN_OR_RETURN(BinarySearch search, BinarySearch::Parse(arguments, false));
  return std::make_unique<ProfileArchiver>(std::move(search));
}

}  // namespace tracerd::inline commands
