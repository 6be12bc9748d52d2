#include "client/reports/output_names.h"

#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <set>
#include <span>

#include "lib/base/fd.h"
#include "lib/base/text.h"

namespace tracerd::inline reports {
namespace {

namespace fs = std::filesystem;

template <typename Meaning>
struct NamePatterns {
  // Globs, in lower case, for a name without its folder.
  std::string_view globs;
  Meaning meaning;
};

constexpr NamePatterns<Format> kOwnFormats[] = {
    {"*.txt", Format::kText},
    {"*.json *.jsonl *.ndjson", Format::kJson},
    {"*.csv", Format::kCsv},
    {"*.folded *.collapsed", Format::kFolded},
    {"*.html *.htm", Format::kHtml},
    {"*.svg", Format::kSvg},
    {"*.pprof *.pb.gz *.pprof.gz", Format::kPprof},
    {"*.pftrace *.perfetto-trace *.perfetto", Format::kPerfetto},
    {"gmon.out *.gmon", Format::kGmon},
    {"*.perf-script", Format::kPerfScript},
    {"*.tracer", Format::kRecording}};

constexpr NamePatterns<std::string_view> kOtherFormats[] = {
    {"perf.data perf.data.old perf.data.[0-9]* *.perf.data", "perf's format"},
    {"trace.dat *.trace.dat", "trace-cmd's format"},
    {"*.speedscope.json *.speedscope *.cpuprofile *.jfr *.etl *.nettrace *.ctf *.pcap *.pcapng "
     "callgrind.out* cachegrind.out*",
     "another tool's format"},
    {"*.png *.jpg *.jpeg *.gif *.webp *.bmp *.tif *.tiff *.svgz *.dot", "a picture"},
    {"*.pdf *.ps *.eps *.doc *.docx *.odt *.rtf *.ppt *.pptx", "a document"},
    {"*.xls *.xlsx *.ods *.tsv *.parquet *.arrow *.db *.sqlite *.sqlite3",
     "a table in another format"},
    {"*.xml *.yaml *.yml *.toml *.pem *.key", "another format"},
    {"*.c *.cc *.cpp *.h *.go *.rs *.py *.java *.js *.sh", "source code"},
    {"*.gz *.tgz *.bz2 *.xz *.zst *.lz4 *.zip *.7z *.tar", "a compressed file or an archive"}};

// Other tools give these to their captures, but people also give them to anything.
constexpr std::string_view kAmbiguousNames = "*.data *.dat *.perf *.prof *.pb";

bool MatchesAny(std::string_view globs, const std::string& name) {
  return std::ranges::any_of(Words(globs),
                             [&](std::string_view glob) { return GlobMatches(glob, name); });
}

template <typename Meaning>
std::optional<Meaning> MeaningOf(std::span<const NamePatterns<Meaning>> table,
                                 const std::string& name) {
  for (const auto& [globs, meaning] : table) {
    if (MatchesAny(globs, name)) return meaning;
  }
  return std::nullopt;
}

using FileId = std::pair<dev_t, ino_t>;

// Nothing unless it is a regular file: a device or a pipe has no contents to lose.
std::optional<FileId> IdOf(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return FileId(info.st_dev, info.st_ino);
}

std::set<FileId> FilesInUse(const Arguments& arguments) {
  std::vector<std::string> paths = arguments.input_files;
  paths.emplace_back("/dev/stdin");
  for (const std::string& word : arguments.command) {
    paths.push_back(word);
    // As in if=FILE and --input=FILE.
    paths.push_back(word.substr(word.find('=') + 1));
  }
  for (const char* option : {"tls-ca", "tls-cert", "tls-key", "vmlinux"}) {
    paths.push_back(arguments.Text(option));
  }
  for (const std::string& host : arguments.List("host")) {
    if (host.starts_with('@')) paths.push_back(host.substr(1));
  }
  std::set<FileId> files;
  for (const std::string& path : paths) {
    if (const auto id = IdOf(path)) files.insert(*id);
  }
  return files;
}

// This also finds what a command reaches by PATH, through a shell or as a library.
bool IsProgram(const std::string& path) {
  const StatusOr<Fd> file = Open(path);
  std::string start(SELFMAG, '\0');
  if (!file.ok() || !ReadUpTo(file->get(), start.data(), start.size()).ok()) return false;
  return start == ELFMAG || start.starts_with("#!");
}

// One spelling for a file that may not exist yet.
fs::path PlaceOf(const std::string& path) {
  std::error_code ignored;
  fs::path place = fs::absolute(path, ignored);
  if (fs::is_symlink(place, ignored))
    place = place.parent_path() / fs::read_symlink(place, ignored);
  const fs::path resolved = fs::weakly_canonical(place, ignored);
  return resolved.empty() ? place : resolved;
}

}  // namespace

std::vector<std::string> OutputPaths(const Arguments& arguments) {
  if (arguments.Has("output")) return arguments.All("output");
  return {std::string(kStdoutPath)};
}

Format ChosenFormat(const Arguments& arguments) {
  return FormatNamed(arguments.Text("format", "text"));
}

std::string NameAsGiven(Format format, const Arguments& arguments) {
  return format == Format::kUnknown ? Printable(arguments.Text("format")) : FormatName(format);
}

StatusOr<Format> FormatOfPath(const std::string& path, const Arguments& arguments) {
  const std::string name = Lowercase(fs::path(path).filename().native());
  const Format format = MeaningOf<Format>(kOwnFormats, name).value_or(ChosenFormat(arguments));
  const auto other = MeaningOf<std::string_view>(kOtherFormats, name);
  if (other && !(format == Format::kPprof && name.ends_with(".gz"))) {
    return Invalid(
        "-o {}: that name promises {}, which tracerctl does not write; FILE.tracer keeps "
        "everything, and --help lists the other formats",
        Printable(path), *other);
  }
  if (!arguments.Has("format") && MatchesAny(kAmbiguousNames, name)) {
    return Invalid(
        "-o {}: that name suggests another tool's format; name it FILE.tracer to keep everything, "
        "or choose with --format",
        Printable(path));
  }
  return format;
}

Status CheckOutputsAreSpare(const Arguments& arguments) {
  const std::set<FileId> in_use = FilesInUse(arguments);
  std::set<FileId> files;
  std::set<fs::path> places;
  for (const std::string& given : OutputPaths(arguments)) {
    const bool is_stdout = given == kStdoutPath;
    const std::string path = is_stdout ? "/dev/stdout" : given;
    const std::optional<FileId> id = IdOf(path);
    if (!id && !is_stdout && access(path.c_str(), F_OK) == 0) continue;
    if (id ? !files.insert(*id).second : !places.insert(PlaceOf(path)).second) {
      return Invalid("-o {} is given twice", Printable(given));
    }
    if (!id || is_stdout) continue;
    if (in_use.contains(*id)) return Invalid("-o {} would overwrite the input", Printable(given));
    if (IsProgram(path)) return Invalid("-o {} would overwrite a program", Printable(given));
  }
  return OkStatus();
}

}  // namespace tracerd::inline reports
