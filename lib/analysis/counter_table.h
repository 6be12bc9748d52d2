// Counter totals as reports show them: with derived figures, and the spread over repeats.
#pragma once

#include <vector>

#include "lib/analysis/counter_fold.h"

namespace tracerd::inline analysis {

struct DerivedFigure {
  // For programs: "ipc", "cpus_used", "ghz", or a miss rate from 0 to 1, as "branch_miss_rate".
  std::string name;
  double value = 0;
  // For people, such as "1.52 instructions per cycle".
  std::string text;
};

struct Spread {
  size_t runs = 1;
  // Not rounded, as the mean in a line's total is.
  double mean = 0;
  // The sample standard deviation.
  double deviation = 0;
  uint64_t least = 0;
  uint64_t most = 0;

  static Spread Of(const std::vector<uint64_t>& values);
};

struct CounterLine {
  CounterFold::Key key;
  // Over repeats, the mean.
  CounterTotal total;
  std::optional<DerivedFigure> derived;
  std::optional<Spread> spread;
  std::optional<Spread> elapsed_spread;
};

// One line for each total, in the fold's order.
std::vector<CounterLine> ListCounterLines(const CounterFold& fold);

// Takes the streams for runs of one command, and gives one line for each event and place.
std::vector<CounterLine> AverageCounterLines(const CounterFold& fold);

// Gives each line the figure that follows from it and from the others of its place, if they were
// counted with the same modifiers. With `whole_cpus` the clocks ran on idle CPUs too.
void DeriveFigures(std::vector<CounterLine>& lines, bool whole_cpus);

}  // namespace tracerd::inline analysis
