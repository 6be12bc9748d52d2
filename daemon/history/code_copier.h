// Does for StoredCode what a RowCopier does for a segment's strings, frames and stacks: each goes
// into the output once, if a row uses it. They stay serialised all the way.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/history/stored_code.h"
#include "lib/stream/row_copier.h"

namespace tracerd::inline history {

class CodeCopier {
 public:
  // Keeps a reference to `rows`, which defines the modules, and must define no string, frame or
  // stack beside this. Its input has its addresses merged already.
  explicit CodeCopier(RowCopier& rows) : rows_(rows) {}

  // One file's definitions, and what has become of them. `segment` has the modules.
  struct Input {
    const StoredCode& code;
    const Segment& segment;
    std::vector<uint32_t> strings, frames, stacks, modules;
  };
  // These take an id of the input's, and give the output's.
  uint32_t String(Input& input, uint64_t id);
  uint32_t Stack(Input& input, uint64_t id);

  // A serialised v1::Definitions, of all that is new. It belongs in the next batch.
  std::string TakeDefinitions() { return std::exchange(definitions_, {}); }
  size_t staged_bytes() const { return definitions_.size(); }

 private:
  // By a hash of 64 bits, which spares keeping and comparing the definitions themselves.
  using Ids = absl::flat_hash_map<uint64_t, uint32_t>;
  struct FrameParts;

  uint32_t Define(int field, Ids& ids, std::string_view bytes);
  uint32_t Frame(Input& input, uint64_t id);
  uint32_t CopyFrame(Input& input, std::string_view frame);
  uint32_t CopyLateName(const LateName& name);
  uint32_t HiddenKernelFrame();
  // With `locations_`.
  uint32_t DefineFrame(const FrameParts& parts);

  RowCopier& rows_;
  Ids strings_, frames_, stacks_;
  uint32_t hidden_kernel_frame_ = 0;
  std::string definitions_;
  // These are only to spare allocations.
  std::string location_, locations_, stack_, stack_frames_;
};

}  // namespace tracerd::inline history
