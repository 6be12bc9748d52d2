// Notes about names, held until there is a builder for them. Each is given once, and only a few.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <string>
#include <vector>

#include "lib/stream/batch_builder.h"

namespace tracerd::inline stacks {

class NoteList {
 public:
  // `code` must be a constant.
  void Add(std::string_view code, std::string text) {
    if (noted_.size() > kMaxNotes || !noted_.insert(text).second) return;
    if (noted_.size() > kMaxNotes) text += " (further notes about names are left out)";
    notes_.emplace_back(code, std::move(text));
  }

  void Flush(BatchBuilder& builder) {
    for (const auto& [code, text] : notes_) builder.AddNote(code, text);
    notes_.clear();
  }

 private:
  static constexpr size_t kMaxNotes = 32;

  std::vector<std::pair<std::string_view, std::string>> notes_;
  absl::flat_hash_set<std::string> noted_;
};

}  // namespace tracerd::inline stacks
