// A file that a result is written to. The bytes go to a file without a name, which takes the place
// of an older one only when there is a result to keep, so a command that fails destroys nothing.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <optional>
#include <string>

#include "lib/base/fd.h"

namespace tracerd::inline reports {

// Who may read a result: whoever the umask or the older file lets, or only its owner.
enum class Readers { kUsual, kOwner };

// Only results of scope `own` hold nothing about the kernel or about other users.
inline Readers ReadersOfScope(std::string_view scope) {
  return scope == "own" ? Readers::kUsual : Readers::kOwner;
}

class OutputFile {
 public:
  // Changes nothing on the disk, but fails if the file could not be written.
  static StatusOr<std::unique_ptr<OutputFile>> Open(const std::string& path);
  // Removes a new file that was never kept.
  ~OutputFile();

  // Call it before the first write. A new file appears now, for those who follow it.
  Status Begin(Readers readers);
  // What has been written is worth more than the older file, which it now replaces. Later writes
  // go on to the same file.
  Status Keep();
  // Reports what a network file system could not write.
  Status Close();

  int fd() const { return file_.get(); }
  // Whether an older file still has the name.
  bool older_remains() const { return older_.has_value() && !named_; }
  // False for a pipe or a device, which cannot tell.
  bool IsEmpty() const;

 private:
  explicit OutputFile(std::string path) : path_(std::move(path)), target_(path_) {}
  Status OpenUnnamed();
  Status TakeName();
  bool Link();
  Status CopyInPlace();

  // As the user gave it, and with its symbolic links resolved.
  const std::string path_;
  std::string target_;
  Fd file_;
  std::optional<struct stat> older_;
  Readers readers_ = Readers::kOwner;
  // A pipe, a device or an inherited descriptor, which is written as it is.
  bool is_stream_ = false;
  // A named pipe that another user made.
  bool is_foreign_fifo_ = false;
  bool can_link_ = false;
  bool named_ = false;
  bool kept_ = false;
};

}  // namespace tracerd::inline reports
