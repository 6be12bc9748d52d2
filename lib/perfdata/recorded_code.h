// Names the user code of a perf.data file, and gives the rules by which to unwind it.
#pragma once

#include <absl/container/node_hash_map.h>

#include "lib/binary/code_site.h"
#include "lib/perfdata/local_code.h"
#include "lib/stream/batch_builder.h"

namespace tracerd::inline perfdata {

// Keeps references to its arguments.
class RecordedCode {
 public:
  struct KnownSite {
    // Its frame's id in the builder and segment that last had it, which saves a look-up.
    mutable std::pair<const BatchBuilder*, uint64_t> frame_holds_for;
    mutable uint32_t frame = 0;
    CodeSite code;
    uint64_t elf_address = 0;
    AddressName name;
  };
  // A file, or the code that one process has generated.
  struct Image {
    v1::Module module;
    Binary* binary = nullptr;
    const JitMap* jit_map = nullptr;
    // By file offset.
    absl::node_hash_map<uint64_t, KnownSite> sites;
  };
  struct Place {
    // Null if no code is mapped there.
    const Image* image = nullptr;
    // In the image's file. Without a file, the address.
    uint64_t offset = 0;
    // Null unless the file was found.
    const KnownSite* site = nullptr;
  };

  RecordedCode(const PerfRun& run, const RecordedTasks& tasks, LocalCode& code)
      : run_(run), tasks_(tasks), code_(code) {}

  // The builder gets a note on each file that is not found.
  Place Locate(BatchBuilder& builder, uint32_t pid, uint64_t address);
  static uint32_t AddFrame(BatchBuilder& builder, const Place& place);

 private:
  Image& ImageOf(BatchBuilder& builder, const FileIdentity& file);
  Image& GeneratedCodeOf(uint32_t pid);

  const PerfRun& run_;
  const RecordedTasks& tasks_;
  LocalCode& code_;
  absl::node_hash_map<const FileIdentity*, Image> files_;
  absl::node_hash_map<uint32_t, Image> generated_;
  // Most frames are in the file of the frame before.
  std::pair<const FileIdentity*, Image*> last_file_;
  size_t missing_files_ = 0;
};

}  // namespace tracerd::inline perfdata
