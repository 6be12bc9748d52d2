// The code and the sources that `annotate` shows: from the recording's archive, else from files.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/reports/profile/recorded_profile.h"

namespace tracerd::inline reports::inline annotate {

// For sources that have moved, as in opannotate.
struct SourceSearch {
  std::vector<std::string> search_directories;
  // Prefixes to take off a recorded path before it is looked for there.
  std::vector<std::string> base_directories;

  // The path without the longest of those prefixes.
  std::string WithoutBase(const std::string& path) const;
  // Where the file may be, likeliest first.
  std::vector<std::string> Candidates(const std::string& path) const;
};

struct SourceText {
  // Ready to show: without tabs and line ends. Empty if the file was not found.
  std::vector<std::string> lines;
  // Why it is missing, or may not be what was compiled; empty if all is well.
  std::string warning;
};

struct FunctionCode {
  uint16_t machine = 0;
  uint64_t address = 0;
  std::string bytes;
  std::string warning;
};

class Materials {
 public:
  Materials(const RecordedProfile& recorded, BinaryFinder& finder, SourceSearch search);

  // `module` is one that was built from the file.
  const SourceText& Source(const std::string& path, ModuleId module);
  // Of the function that holds `frame`, at least as far as `last_address`.
  StatusOr<FunctionCode> Code(const FrameTable::Frame& frame, uint64_t last_address);
  // Empty unless the module's file, or its debug file, is here.
  AddressName Name(ModuleId module, uint64_t address, bool with_lines);

  const SourceSearch& search() const { return search_; }

 private:
  StatusOr<v1::ArchivedFile> FindSource(const std::string& path, const v1::Module& module);

  const RecordedProfile& recorded_;
  const FrameTable& table_;
  BinaryFinder& finder_;
  SourceSearch search_;
  std::map<std::string, SourceText> sources_;
};

}  // namespace tracerd::inline reports::inline annotate
