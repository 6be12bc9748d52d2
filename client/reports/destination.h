// Where results go: stdout, or the files of -o, each in its format.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "lib/base/fd.h"
#include "lib/formats/output.h"

namespace tracerd {

inline constexpr std::string_view kRecordingFormat = "tracer";

class Destination {
 public:
  // One for each -o, or stdout. A file's format follows from its extension, else from --format.
  // A file that exists keeps its contents until Begin, so a refused command destroys nothing.
  static StatusOr<std::vector<std::unique_ptr<Destination>>> OpenAll(const Arguments& arguments);

  Destination(std::string path, std::string format, Fd file, bool created);
  // Removes a file that was created here and never begun.
  ~Destination();

  // Empties the file. Call it before the first result is flushed.
  Status Begin();
  // Flushes and closes, and reports a full disk.
  Status Close();

  const std::string& path() const { return path_; }
  const std::string& format() const { return format_; }
  bool is_stdout() const { return path_.empty(); }
  int fd() const { return fd_; }
  Output& out() { return out_; }

 private:
  std::string path_;
  std::string format_;
  Fd file_;
  int fd_;
  bool remove_;
  Output out_;
};

// --format and -o.
std::vector<Option> OutputOptions(const std::vector<std::string>& formats);

// Whether any of the destinations will have that format.
bool WritesFormat(const Arguments& arguments, std::string_view format);

// For a result that is whole already: calls `write` for each destination, unless one of them has a
// format that is not among `formats`.
using ResultWriter = std::function<void(const std::string& format, Output& out)>;
Status WriteResult(const Arguments& arguments, const std::vector<std::string>& formats,
                   const ResultWriter& write);

}  // namespace tracerd
