// Adds up one file's samples by task and stack, and can thin out the rare stacks.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "daemon/history/stored_code.h"
#include "daemon/history/stream_writer.h"

namespace tracerd::inline history {

class SampleSums {
 public:
  // Keeps a reference to `out`, whose segment must go on until Write. It writes the first source.
  SampleSums(StreamWriter& out, bool by_thread)
      : out_(out.copier(0)), code_copier_(out.code_copier()), by_thread_(by_thread) {}

  // For the file's reader to fill.
  StoredCode& code() { return code_; }
  // All rows are of one segment, which lives until Write.
  void Add(const Rows& rows);
  uint64_t samples() const { return samples_; }

  // Keeps about `max_rows`. A task's common stacks and its total stay exact. Its rare stacks are
  // sampled again, so each function's expected share stays what it was. The same `seed` makes the
  // same choice.
  void Thin(size_t max_rows, uint64_t seed);
  void Write(uint64_t time_ns);

 private:
  struct Sum {
    uint64_t stack = 0;
    uint64_t count = 0;
    uint64_t period = 0;
  };
  // Its pid, its tid, and the ids of its name and labels in the output.
  using TaskKey = std::array<uint64_t, 4>;
  struct Task {
    TaskKey key{};
    uint64_t count = 0;
    std::vector<Sum> sums;
  };

  Sum& SumOf(uint32_t task, uint64_t stack);
  static void Thin(Task& task, size_t max_rows, std::mt19937_64& random);

  RowCopier& out_;
  CodeCopier& code_copier_;
  const bool by_thread_;
  StoredCode code_;
  std::optional<CodeCopier::Input> input_;
  size_t rows_ = 0;
  uint64_t samples_ = 0;
  std::vector<Task> tasks_;
  absl::flat_hash_map<TaskKey, uint32_t> task_ids_;
  // Most stacks are of one task. By stack: the first task that had it, and its place in their sums.
  std::vector<std::pair<uint32_t, uint32_t>> first_sums_;
  // For any other, by task and stack.
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> sum_ids_;
};

}  // namespace tracerd::inline history
