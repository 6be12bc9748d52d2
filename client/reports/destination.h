// Where results go: stdout, or the files of -o, each in its format.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/reports/output_file.h"
#include "client/reports/output_names.h"
#include "lib/base/output.h"

namespace tracerd::inline reports {

// Its first failure sticks, and later calls do nothing, so it never holds up another destination.
class Destination {
 public:
  // One for each -o, or stdout.
  static StatusOr<std::vector<std::unique_ptr<Destination>>> OpenAll(const Arguments& arguments);

  // Without a `file` it is stdout.
  Destination(std::string name, Format format, std::unique_ptr<OutputFile> file);

  // Call it before the first result is flushed.
  Status Begin(Readers readers);
  void Flush();
  // Flushes. What has been written is a result, and replaces an older file.
  void Keep();
  // Flushes and closes. A file that was never kept is dropped.
  void Close();
  // For the outcome of a write that went straight to fd().
  void Update(const Status& written) { status_.Update(WithContext(written, name_)); }

  const Status& status() const { return status_; }
  const std::string& name() const { return name_; }
  Format format() const { return format_; }
  bool is_stdout() const { return file_ == nullptr; }
  bool older_remains() const { return file_ && file_->older_remains(); }
  // Whether nothing has been flushed to its file.
  bool IsEmpty() const { return file_ && file_->IsEmpty(); }
  int fd() const;
  Output& out() { return out_; }

 private:
  std::string name_;
  Format format_;
  std::unique_ptr<OutputFile> file_;
  Output out_;
  Status status_;
};

using Destinations = std::vector<std::unique_ptr<Destination>>;

// The first failure. A closed pipe is one only if every destination is such a pipe.
Status OutcomeOf(const Destinations& destinations);

// --format and -o.
std::vector<Option> OutputOptions(const Formats& formats);

// Whether any of the destinations will have that format.
bool WritesFormat(const Arguments& arguments, Format format);

// For a result that is whole already: calls `write` for each destination, unless one of them has a
// format that is not among `formats`. The default is for answers that do not tell their scope.
using WriteInFormat = std::function<void(Format format, Output& out)>;
Status WriteResult(const Arguments& arguments, const Formats& formats, const WriteInFormat& write,
                   Readers readers = Readers::kOwner);

}  // namespace tracerd::inline reports
