#include "daemon/history/whole_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/fd.h"
#include "lib/stream/recording.h"

namespace tracerd::inline history {

StatusOr<std::string> AsRecording(const std::vector<std::string>& messages) {
  const Fd memory(memfd_create("history", MFD_CLOEXEC));
  if (!memory.valid()) return ErrnoError(errno, "cannot make a file in memory");
  ASSIGN_OR_RETURN(
      const auto writer,
      RecordingWriter::Create(memory.get(), {}, RecordingWriter::Compression::kThorough));
  for (const std::string& message : messages) RETURN_IF_ERROR(writer->Add(0, message));
  RETURN_IF_ERROR(writer->Finish());
  lseek(memory.get(), 0, SEEK_SET);
  return ReadAll(memory.get());
}

}  // namespace tracerd::inline history
