#include "tests/fuzz/input.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <filesystem>
#include <set>

#include "tests/fuzz/checks.h"
#include "tests/rig/files.h"

namespace tracerd::fuzz {
namespace {

constexpr std::string_view kPartMark = "\xf7=\xf7=";

}  // namespace

std::vector<uint64_t> WordsOf(std::string_view bytes) {
  std::vector<uint64_t> words(bytes.size() / 8);
  bytes.copy(reinterpret_cast<char*>(words.data()), words.size() * 8);
  return words;
}

std::string Parts::Join(const std::vector<std::string>& parts) {
  std::string input;
  for (const std::string& part : parts) input.append(part).append(kPartMark);
  return input;
}

Parts::Parts(std::string_view input) {
  while (!input.empty()) {
    const std::string_view part = input.substr(0, input.find(kPartMark));
    parts_.emplace_back(part.begin(), part.end());
    input.remove_prefix(std::min(input.size(), part.size() + kPartMark.size()));
  }
}

std::string_view Parts::operator[](size_t index) const {
  if (index >= parts_.size() || parts_[index].empty()) return "";
  return {parts_[index].data(), parts_[index].size()};
}

MemoryFile::MemoryFile(std::string_view content) : fd_(memfd_create("fuzz", MFD_CLOEXEC)) {
  RequireOk(WriteAll(fd(), content));
}

std::string MemoryFile::path() const { return fmt::format("/proc/self/fd/{}", fd()); }

std::string MemoryFile::Contents() const { return rig::Contents(path()); }

std::vector<std::string> CapturedFiles(std::string_view name_end) {
  std::set<std::string> contents;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(rig::SourcePath("tests/data/ftrace"))) {
    if (entry.path().native().ends_with(name_end)) contents.insert(rig::Contents(entry.path()));
  }
  return {contents.begin(), contents.end()};
}

}  // namespace tracerd::fuzz
