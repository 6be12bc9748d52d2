#include "client/reports/perf/perf_input.h"

#include <absl/cleanup/cleanup.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <csignal>

#include "client/reports/output_names.h"
#include "client/reports/perf/code_on_disk.h"
#include "client/reports/report.h"
#include "lib/stream/recording.h"

namespace tracerd::inline reports::inline perf_files {
namespace {

constexpr size_t kMagicBytes = 8;

// Leaves them to be read again, from a pipe too.
std::string FirstBytes(int fd) {
  std::string bytes(kMagicBytes, '\0');
  ssize_t got = pread(fd, bytes.data(), bytes.size(), 0);
  if (int ends[2]; got < 0 && errno == ESPIPE && pipe2(ends, O_CLOEXEC) == 0) {
    const Fd out(ends[0]);
    const Fd in(ends[1]);
    got = tee(fd, in.get(), bytes.size(), 0);
    if (got > 0) got = read(out.get(), bytes.data(), got);
  }
  bytes.resize(std::max<ssize_t>(got, 0));
  return bytes;
}

// Invalid if the path names something else.
Fd OpenPerfData(const std::string& path) {
  // The writer of a named pipe may not wait for it to be opened a second time.
  struct stat facts{};
  struct statfs file_system{};
  if (path != "-" && stat(path.c_str(), &facts) == 0 && S_ISFIFO(facts.st_mode) &&
      (statfs(path.c_str(), &file_system) != 0 || file_system.f_type != PIPEFS_MAGIC)) {
    return Fd();
  }
  Fd fd = (path == "-" ? Duplicate(STDIN_FILENO) : Open(path)).value_or(Fd());
  const StatusOr<Fd> inner = OpenAt(fd.get(), "data", O_RDONLY | O_NONBLOCK);
  return StartsLikePerfData(FirstBytes(inner.ok() ? inner->get() : fd.get())) ? std::move(fd)
                                                                              : Fd();
}

}  // namespace

StatusOr<RecordingInput> OpenAsRecording(const std::string& path, BinaryFinder& finder,
                                         TracepointRows tracepoints) {
  Fd input = OpenPerfData(path);
  if (!input.valid()) return RecordingInput{path == "-" ? "/dev/stdin" : path};

  // Ctrl-C is how one ends the `perf record` that feeds a pipe, so only a second one ends this.
  struct sigaction before{};
  sigaction(SIGINT, nullptr, &before);
  const absl::Cleanup restore = [&before] { sigaction(SIGINT, &before, nullptr); };
  if (lseek(input.get(), 0, SEEK_CUR) < 0 && before.sa_handler == SIG_DFL) {
    struct sigaction once{};
    once.sa_handler = [](int) {};
    once.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(SIGINT, &once, nullptr);
  }

  Fd memory(memfd_create("perf.data", MFD_CLOEXEC));
  if (!memory.valid()) return ErrnoError(errno, "cannot make room for {}", Printable(path));
  ASSIGN_OR_RETURN(const auto writer, RecordingWriter::Create(memory.get()));
  const std::string name = path == "-" ? "stdin" : path;
  CodeOnDisk code(finder);
  const Status status = ConvertPerfData(
      std::move(input), name, code, tracepoints,
      [&](const auto& message) { return writer->Add(0, message.SerializeAsString()); });
  RETURN_IF_ERROR(WithContext(status, "cannot read " + Printable(name)));
  RETURN_IF_ERROR(writer->Finish());
  return RecordingInput{fmt::format("/proc/self/fd/{}", memory.get()), std::move(memory)};
}

TracepointRows TracepointRowsFor(const Arguments& arguments) {
  Formats formats = {Format::kRecording};
  std::vector<std::string> views = {""};
  for (const ReportKind& kind : Registered<ReportKind>::All()) {
    if (std::ranges::count(kind.sources, v1::SourceSpec::kEvents) == 0) continue;
    formats.insert(formats.end(), kind.formats.begin(), kind.formats.end());
    views.insert(views.end(), kind.views.begin(), kind.views.end());
  }
  const auto suits_events = [&](const std::string& path) {
    return std::ranges::count(formats, FormatOfPath(path, arguments).value_or(Format::kText)) != 0;
  };
  return std::ranges::count(views, arguments.Text("view")) != 0 && !arguments.Has("sort") &&
                 std::ranges::all_of(OutputPaths(arguments), suits_events)
             ? TracepointRows::kEvents
             : TracepointRows::kSamples;
}

}  // namespace tracerd::inline reports::inline perf_files
