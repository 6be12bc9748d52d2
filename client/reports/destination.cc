#include "client/reports/destination.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"

namespace tracerd {
namespace {

constexpr std::pair<std::string_view, std::string_view> kFormatOfExtension[] = {
    {".txt", "text"},    {".json", "json"},       {".jsonl", "json"},
    {".csv", "csv"},     {".folded", "folded"},   {".html", "html"},
    {".pprof", "pprof"}, {".pftrace", "pftrace"}, {".tracer", kRecordingFormat}};

// "-" is stdout.
std::vector<std::string> OutputPaths(const Arguments& arguments) {
  return arguments.Has("output") ? arguments.All("output") : std::vector<std::string>{"-"};
}

std::string FormatOf(const std::string& path, const Arguments& arguments) {
  for (const auto& [extension, format] : kFormatOfExtension) {
    if (Lowercase(path).ends_with(extension)) return std::string(format);
  }
  return arguments.Text("format", "text");
}

bool IsSameFile(const struct stat& file, int fd) {
  struct stat other{};
  return fstat(fd, &other) == 0 && S_ISREG(other.st_mode) && file.st_dev == other.st_dev &&
         file.st_ino == other.st_ino;
}

StatusOr<std::unique_ptr<Destination>> OpenOne(const std::string& path,
                                               const Arguments& arguments) {
  const std::string format = FormatOf(path, arguments);
  if (path == "-") {
    const bool binary =
        format == kRecordingFormat || format == "pprof" || format == "pftrace" || format == "gmon";
    if (binary && isatty(STDOUT_FILENO))
      return Invalid("the format {} is not for a terminal; give -o FILE", format);
    return std::make_unique<Destination>("", format, Fd(), false);
  }
  auto file = Open(path, O_WRONLY | O_CREAT | O_EXCL);
  const bool created = file.ok();
  if (ErrnoOf(file.status()) == EEXIST) file = Open(path, O_WRONLY | O_CREAT);
  RETURN_IF_ERROR(file.status());
  return std::make_unique<Destination>(path, format, *std::move(file), created);
}

}  // namespace

StatusOr<std::vector<std::unique_ptr<Destination>>> Destination::OpenAll(
    const Arguments& arguments) {
  std::vector<std::unique_ptr<Destination>> destinations;
  for (const std::string& path : OutputPaths(arguments)) {
    struct stat file{};
    const bool exists = stat(path.c_str(), &file) == 0;
    for (const auto& earlier : destinations) {
      if (path == "-" ? earlier->is_stdout() : exists && IsSameFile(file, earlier->fd())) {
        return Invalid("-o {} is given twice", path);
      }
    }
    ASSIGN_OR_RETURN(auto destination, OpenOne(path, arguments));
    for (const std::string& input : arguments.input_files) {
      if (!destination->is_stdout() && stat(input.c_str(), &file) == 0 &&
          IsSameFile(file, destination->fd())) {
        return Invalid("-o {} would overwrite the input", path);
      }
    }
    destinations.push_back(std::move(destination));
  }
  return destinations;
}

Destination::Destination(std::string path, std::string format, Fd file, bool created)
    : path_(std::move(path)),
      format_(std::move(format)),
      file_(std::move(file)),
      fd_(file_.valid() ? file_.get() : STDOUT_FILENO),
      remove_(created),
      out_(fd_, path_.empty() ? "stdout" : path_) {}

Destination::~Destination() {
  if (remove_) unlink(path_.c_str());
}

Status Destination::Begin() {
  remove_ = false;
  // EINVAL is from a pipe or a device, which has nothing to empty.
  if (file_.valid() && ftruncate(fd_, 0) != 0 && errno != EINVAL)
    return ErrnoError(errno, "cannot empty {}", path_);
  return OkStatus();
}

Status Destination::Close() {
  RETURN_IF_ERROR(out_.Flush());
  if (file_.valid() && close(file_.Release()) != 0)
    return ErrnoError(errno, "cannot write {}", path_);
  return OkStatus();
}

std::vector<Option> OutputOptions(const std::vector<std::string>& formats) {
  return {{"format", 0, "FORMAT", fmt::format("one of {}", fmt::join(formats, ", "))},
          {"output", 'o', "FILE", "write there, in the format of its extension; may be repeated"}};
}

bool WritesFormat(const Arguments& arguments, std::string_view format) {
  return std::ranges::any_of(OutputPaths(arguments), [&](const std::string& path) {
    return FormatOf(path, arguments) == format;
  });
}

Status WriteResult(const Arguments& arguments, const std::vector<std::string>& formats,
                   const ResultWriter& write) {
  ASSIGN_OR_RETURN(const auto destinations, Destination::OpenAll(arguments));
  for (const auto& destination : destinations) {
    if (std::ranges::find(formats, destination->format()) == formats.end()) {
      return Invalid("this cannot be written as {}, only as {}", Printable(destination->format()),
                     fmt::join(formats, ", "));
    }
  }
  for (const auto& destination : destinations) {
    RETURN_IF_ERROR(destination->Begin());
    write(destination->format(), destination->out());
    RETURN_IF_ERROR(destination->Close());
  }
  return OkStatus();
}

}  // namespace tracerd
