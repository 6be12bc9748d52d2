#include "client/reports/annotate/materials.h"

#include "client/reports/annotate/local_files.h"
#include "lib/binary/disassemble.h"

namespace tracerd::inline reports::inline annotate {
namespace {

constexpr size_t kTabWidth = 8;

std::vector<std::string> DisplayLines(std::string_view content) {
  if (content.starts_with("\xef\xbb\xbf")) content.remove_prefix(3);
  std::vector<std::string> lines;
  for (const std::string_view line : Lines(content)) {
    std::string& shown = lines.emplace_back();
    for (const char c : line) {
      if (c == '\t') {
        shown.append(kTabWidth - shown.size() % kTabWidth, ' ');
      } else if (c != '\r' && c != '\f') {
        shown += c;
      }
    }
  }
  return lines;
}

}  // namespace

std::string SourceSearch::WithoutBase(const std::string& path) const {
  size_t longest = 0;
  for (std::string base : base_directories) {
    if (!base.ends_with('/')) base += '/';
    if (path.starts_with(base)) longest = std::max(longest, base.size());
  }
  return path.substr(longest);
}

std::vector<std::string> SourceSearch::Candidates(const std::string& path) const {
  const std::string relative = WithoutBase(path);
  std::vector<std::string> candidates;
  const auto in_each_directory = [&](std::string_view tail) {
    for (const std::string& directory : search_directories) {
      candidates.push_back(fmt::format("{}/{}", directory, tail));
    }
  };
  in_each_directory(relative);
  candidates.push_back(path);
  if (relative != path) candidates.push_back(relative);
  // Ever shorter ends of the path come last, since another file may have the same name.
  for (size_t slash = 0; (slash = relative.find('/', slash + 1)) != std::string::npos;) {
    in_each_directory(std::string_view(relative).substr(slash + 1));
  }
  return candidates;
}

Materials::Materials(const RecordedProfile& recorded, BinaryFinder& finder, SourceSearch search)
    : recorded_(recorded),
      table_(*recorded.profile.table),
      finder_(finder),
      search_(std::move(search)) {}

StatusOr<v1::ArchivedFile> Materials::FindSource(const std::string& path,
                                                 const v1::Module& module) {
  for (const v1::ArchivedFile& file : recorded_.archive) {
    if (file.kind() == v1::ArchivedFile::SOURCE && file.path() == path) return file;
  }
  Status problem = NotFound("cannot find {}", Printable(path));
  for (const std::string& candidate : search_.Candidates(path)) {
    StatusOr<v1::ArchivedFile> file = ReadSourceFile(candidate);
    if (!file.ok()) {
      if (ErrnoOf(file.status()) != ENOENT) problem = file.status();
      continue;
    }
    // The binary was built before it ran, even if this copy of it is newer.
    uint64_t built_ns = recorded_.profile.wall_start_ns;
    if (const StatusOr<FoundBinary>& binary = finder_.ForCode(module); binary.ok()) {
      built_ns = std::min(built_ns, ModifiedNs(binary->path));
    }
    file->set_binary_modified_ns(built_ns);
    return file;
  }
  // It was fetched by build id, so its date does not matter.
  if (const auto fetched = finder_.FetchSource(module, path)) return ReadSourceFile(*fetched);
  return problem;
}

const SourceText& Materials::Source(const std::string& path, ModuleId module) {
  const auto [entry, is_new] = sources_.try_emplace(path);
  SourceText& source = entry->second;
  if (!is_new) return source;
  const StatusOr<v1::ArchivedFile> file = FindSource(path, table_.module(module));
  if (!file.ok()) {
    source.warning = MessageOf(file.status()) + "; if it has moved, use --search-dirs";
    return source;
  }
  source.lines = DisplayLines(file->content());
  if (file->binary_modified_ns() != 0 && file->modified_ns() > file->binary_modified_ns()) {
    const v1::Module& code = table_.module(module);
    source.warning = fmt::format(
        "{} changed after {}, so its lines may no longer match", Printable(file->path()),
        code.kind() == v1::Module::MANAGED ? "the recording began"
                                           : Printable(code.path()) + " was built");
  }
  return source;
}

StatusOr<FunctionCode> Materials::Code(const FrameTable::Frame& frame, uint64_t last_address) {
  const v1::Module& module = table_.module(frame.module);
  const v1::ArchivedFile* archived = nullptr;
  for (const v1::ArchivedFile& file : recorded_.archive) {
    if (file.kind() == v1::ArchivedFile::CODE && file.path() == module.path() &&
        file.build_id() == module.build_id() &&
        frame.address - file.address() < file.content().size() &&
        (archived == nullptr || file.address() > archived->address())) {
      archived = &file;
    }
  }
  if (archived != nullptr) {
    return FunctionCode{.machine = MachineNamed(recorded_.header.host().architecture()),
                        .address = archived->address(),
                        .bytes = archived->content()};
  }

  ASSIGN_OR_RETURN(const auto file, ReadFunctionCode(finder_, module, frame, last_address));
  const FoundBinary& found = *finder_.ForCode(module);
  FunctionCode code{
      .machine = found.binary.elf().machine(), .address = file.address(), .bytes = file.content()};
  if (module.build_id().empty() && ModifiedNs(found.path) > recorded_.profile.wall_start_ns) {
    code.warning = Printable(found.path) +
                   " has no build id and changed after the recording, so it may no longer match";
  }
  return code;
}

AddressName Materials::Name(ModuleId module, uint64_t address, bool with_lines) {
  const StatusOr<FoundBinary>& found = finder_.ForNames(table_.module(module));
  return found.ok() ? found->binary.Name(address - found->bias, with_lines) : AddressName();
}

}  // namespace tracerd::inline reports::inline annotate
