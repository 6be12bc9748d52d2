#include "daemon/history/sample_sums.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "daemon/history/sample_rows.h"
#include "lib/base/units.h"
#include "lib/stream/id_slots.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline history {
namespace {

constexpr size_t kBatchCodeBytes = 256 * kKiB;

}  // namespace

SampleSums::Sum& SampleSums::SumOf(uint32_t task, uint64_t stack) {
  if (stack >= first_sums_.size()) stack = 0;
  std::vector<Sum>& sums = tasks_[task].sums;
  auto& [first_task, first_place] = first_sums_[stack];
  if (first_task == kEmptySlot) first_sums_[stack] = {task, sums.size()};
  const uint32_t place = first_task == task
                             ? first_place
                             : sum_ids_.try_emplace({task, stack}, sums.size()).first->second;
  if (place == sums.size()) {
    sums.push_back({.stack = stack});
    ++rows_;
  }
  return sums[place];
}

void SampleSums::Add(const Rows& rows) {
  if (!input_) input_.emplace(CodeCopier::Input{code_, rows.segment});
  first_sums_.resize(code_.stacks().size() + 1, {kEmptySlot, 0});
  const auto column = [&](std::string_view name) { return rows.column(rows.schema.Field(name)); };
  const uint64_t *pids = column(by_thread_ ? "pid" : ""), *tids = column(by_thread_ ? "tid" : "");
  const uint64_t *comms = column("comm"), *periods = column("period"), *stacks = column("stack");
  const uint64_t *counts = column("count"), *labels = rows.column(LabelsField(rows.schema));
  std::optional<TaskKey> last;
  uint32_t id = 0;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    if (const TaskKey input{pids[row], tids[row], comms[row], labels[row]};
        std::exchange(last, input) != input) {
      const TaskKey key{pids[row], tids[row], code_copier_.String(*input_, comms[row]),
                        out_.Labels(rows.segment, labels[row])};
      id = task_ids_.try_emplace(key, tasks_.size()).first->second;
      if (id == tasks_.size()) tasks_.push_back({.key = key});
    }
    const uint64_t count = std::max<uint64_t>(counts[row], 1);
    Sum& sum = SumOf(id, stacks[row]);
    sum.count += count;
    sum.period += periods[row];
    tasks_[id].count += count;
    samples_ += count;
  }
}

void SampleSums::Thin(size_t max_rows, uint64_t seed) {
  if (rows_ <= max_rows) return;
  // By the square root, so that a small service beside a large one still has a profile.
  double roots = 0;
  for (const Task& task : tasks_) roots += std::sqrt(task.count);
  std::mt19937_64 random(seed);
  for (Task& task : tasks_) {
    Thin(task, static_cast<size_t>(std::ceil(max_rows * std::sqrt(task.count) / roots)), random);
  }
}

void SampleSums::Thin(Task& task, size_t max_rows, std::mt19937_64& random) {
  if (task.sums.size() <= max_rows) return;
  std::vector<Sum>& sums = task.sums;
  std::ranges::stable_sort(sums, std::greater(), &Sum::count);
  // A stack is common if it has more than an equal share of what the commoner ones leave.
  size_t kept = 0;
  uint64_t rare_count = task.count;
  while (kept + 1 < max_rows && sums[kept].count * (max_rows - kept) >= rare_count) {
    rare_count -= sums[kept++].count;
  }
  const std::vector<Sum> rare(sums.begin() + static_cast<ptrdiff_t>(kept), sums.end());
  sums.resize(kept);
  uint64_t rare_period = 0;
  for (const Sum& sum : rare) rare_period += sum.period;

  // Each of the equal slices of the rare samples goes to the stack of one sample in it.
  const size_t slices = max_rows - kept;
  const auto share = [&](uint64_t total, size_t slice) {
    return static_cast<uint64_t>(static_cast<unsigned __int128>(total) * slice / slices);
  };
  auto chosen = rare.begin();
  uint64_t passed = 0;
  for (size_t slice = 0; slice < slices; ++slice) {
    const uint64_t first = share(rare_count, slice);
    const uint64_t count = share(rare_count, slice + 1) - first;
    for (const uint64_t sample = first + random() % std::max<uint64_t>(count, 1);
         passed + chosen->count <= sample && chosen + 1 != rare.end(); ++chosen) {
      passed += chosen->count;
    }
    sums.push_back({.stack = chosen->stack,
                    .count = count,
                    .period = share(rare_period, slice + 1) - share(rare_period, slice)});
  }
}

void SampleSums::Write(uint64_t time_ns) {
  const BatchBuilder::TableId table =
      out_.Table(HistorySampleSchema({.has_threads = by_thread_, .has_counts = true}));
  for (const Task& task : tasks_) {
    const auto [pid, tid, comm, labels] = task.key;
    for (const Sum& sum : task.sums) {
      const uint64_t cells[] = {comm, sum.period, code_copier_.Stack(*input_, sum.stack), sum.count,
                                labels};
      uint64_t* cell = out_.builder().AddRow(table);
      *cell++ = time_ns;
      if (by_thread_) {
        *cell++ = pid;
        *cell++ = tid;
      }
      std::ranges::copy(cells, cell);
      if (code_copier_.staged_bytes() >= kBatchCodeBytes) out_.builder().Flush(time_ns);
      out_.builder().FlushIfFull();
    }
  }
}

}  // namespace tracerd::inline history
