// Samples are taken as a Poisson process whose rate is constant within a run. Starting from a run
// for each page and each gap, neighbours are joined, those that lose the least likelihood first.
// Such greed leaves the edges rough, so each is then moved to the likeliest place.
#include "lib/analysis/memory/density_runs.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <tuple>

namespace tracerd::inline analysis {
namespace {

// Beyond this many pages, joining starts from groups of them; edges still move page by page.
constexpr size_t kMaxFirstRuns = 32768;
constexpr int kRounds = 3;

// A place where a run could start or end.
struct Edge {
  uint64_t page;
  uint64_t samples_before;
};

class Partition {
 public:
  Partition(std::span<const PageCount> counts, uint64_t first_page, uint64_t end_page) {
    uint64_t total = 0;
    for (const PageCount& count : counts) total += count.samples;
    const uint64_t group_samples = counts.size() > kMaxFirstRuns ? total / kMaxFirstRuns : 1;
    uint64_t samples = 0;
    AddEdge({first_page, 0}, true);
    for (const PageCount& count : counts) {
      const uint64_t grouped = samples - edges_[cuts_.back()].samples_before;
      const bool stands_alone = count.samples >= group_samples;
      AddEdge({count.page, samples}, grouped == 0 || stands_alone);
      samples += count.samples;
      AddEdge({count.page + 1, samples}, grouped + count.samples >= group_samples);
    }
    AddEdge({end_page, samples}, true);
    // The likeliest of n^2 stretches gains about log n by chance alone.
    chance_gain_ = 2 * std::log(static_cast<double>(edges_.size())) + 6;
  }

  std::vector<DensityRun> Solve() {
    Join();
    for (int round = 0; round < kRounds; ++round) {
      MoveCuts();
      Join();
    }
    std::vector<DensityRun> runs;
    for (size_t i = 1; i < cuts_.size(); ++i) runs.push_back(Run(cuts_[i - 1], cuts_[i]));
    return runs;
  }

 private:
  void AddEdge(Edge edge, bool is_cut) {
    if (edges_.empty() || edges_.back().page != edge.page) edges_.push_back(edge);
    const size_t index = edges_.size() - 1;
    if (is_cut && (cuts_.empty() || cuts_.back() != index)) cuts_.push_back(index);
  }

  DensityRun Run(size_t from, size_t to) const {
    return {edges_[from].page, edges_[to].page,
            edges_[to].samples_before - edges_[from].samples_before};
  }

  double LogLikelihood(size_t from, size_t to) const {
    const DensityRun run = Run(from, to);
    return run.samples == 0 ? 0 : run.samples * std::log(run.density());
  }

  double Gain(size_t from, size_t cut, size_t to) const {
    return LogLikelihood(from, cut) + LogLikelihood(cut, to) - LogLikelihood(from, to);
  }

  bool AreAlike(size_t from, size_t cut, size_t to) const {
    return AreLikeDensities(Run(from, cut).density(), Run(cut, to).density());
  }

  void Join() {
    struct Link {
      size_t previous;
      size_t next;
      // Tells a candidate that was queued before a neighbour changed.
      size_t version = 0;
    };
    std::vector<Link> links;
    for (size_t i = 0; i < cuts_.size(); ++i) links.push_back({i - 1, i + 1});
    // As (gain, cut, version).
    using Candidate = std::tuple<double, size_t, size_t>;
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
    const auto consider = [&](size_t i) {
      if (i == 0 || i + 1 == cuts_.size()) return;
      const size_t from = cuts_[links[i].previous];
      const size_t to = cuts_[links[i].next];
      const double gain = Gain(from, cuts_[i], to);
      ++links[i].version;
      if (gain < chance_gain_ || AreAlike(from, cuts_[i], to)) {
        queue.emplace(gain, i, links[i].version);
      }
    };
    for (size_t i = 0; i < cuts_.size(); ++i) consider(i);
    while (!queue.empty()) {
      const auto [gain, i, version] = queue.top();
      queue.pop();
      if (version != links[i].version) continue;
      links[links[i].previous].next = links[i].next;
      links[links[i].next].previous = links[i].previous;
      consider(links[i].previous);
      consider(links[i].next);
    }
    std::vector<size_t> kept;
    for (size_t i = 0; i < cuts_.size(); i = links[i].next) kept.push_back(cuts_[i]);
    cuts_ = std::move(kept);
  }

  void MoveCuts() {
    for (size_t i = 1; i + 1 < cuts_.size(); ++i) {
      const size_t from = cuts_[i - 1];
      const size_t to = cuts_[i + 1];
      double best = -HUGE_VAL;
      for (size_t cut = from + 1; cut < to; ++cut) {
        const double likelihood = LogLikelihood(from, cut) + LogLikelihood(cut, to);
        if (likelihood <= best) continue;
        best = likelihood;
        cuts_[i] = cut;
      }
    }
  }

  std::vector<Edge> edges_;
  // The edges at which runs now start, and the last edge.
  std::vector<size_t> cuts_;
  double chance_gain_ = 0;
};

}  // namespace

std::vector<DensityRun> FindDensityRuns(std::span<const PageCount> counts, uint64_t first_page,
                                        uint64_t end_page) {
  return Partition(counts, first_page, end_page).Solve();
}

}  // namespace tracerd::inline analysis
