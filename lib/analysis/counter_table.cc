#include "lib/analysis/counter_table.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "lib/base/text.h"
#include "lib/spec/event_list.h"

namespace tracerd::inline analysis {
namespace {

struct EventName {
  std::string base;
  // Those that choose what is counted, sorted.
  std::string modifiers;

  auto operator<=>(const EventName&) const = default;
};

EventName Canonical(std::string_view name) {
  EventName result{.base = std::string(name)};
  const size_t colon = name.rfind(':');
  if (colon != name.npos && name.find_first_not_of(kEventModifiers, colon + 1) == name.npos) {
    result = {std::string(name.substr(0, colon)), std::string(name.substr(colon + 1))};
    std::erase_if(result.modifiers,
                  [](char c) { return std::string_view("pPDe").find(c) != size_t(-1); });
    std::sort(result.modifiers.begin(), result.modifiers.end());
  }
  if (result.base == "cpu-cycles") result.base = "cycles";
  if (result.base == "branch-instructions") result.base = "branches";
  return result;
}

// The event that counts all of which `misses` counts a part; empty if it counts no misses.
std::string AccessesOf(std::string_view misses) {
  if (misses == "branch-misses") return "branches";
  if (misses == "cache-misses") return "cache-references";
  if (!misses.ends_with("-misses")) return "";
  misses.remove_suffix(std::string_view("-misses").size());
  return fmt::format("{}{}", misses, misses.ends_with("prefetch") ? "es" : "s");
}

class Deriver {
 public:
  Deriver(std::span<const CounterLine> lines, bool whole_cpus) : whole_cpus_(whole_cpus) {
    for (const CounterLine& line : lines) {
      if (!line.total.has_value() || line.total.reading.value == 0) continue;
      values_.try_emplace(Canonical(line.total.event), line.total.reading.value);
    }
  }

  std::optional<DerivedFigure> For(const CounterTotal& total) const {
    if (!total.has_value()) return std::nullopt;
    const auto [base, modifiers] = Canonical(total.event);
    const auto value = static_cast<double>(total.reading.value);
    const auto per = [&](const EventName& divisor) -> std::optional<double> {
      const auto found = values_.find(divisor);
      if (found == values_.end()) return std::nullopt;
      return value / found->second;
    };

    if ((base == "task-clock" || base == "cpu-clock") && total.elapsed_ns != 0) {
      const double cpus = value / total.elapsed_ns;
      if (whole_cpus_) return {{"cpus", cpus, fmt::format("{:.2f} CPUs, busy or idle", cpus)}};
      return {{"cpus_used", cpus, fmt::format("{:.3f} CPUs used", cpus)}};
    }
    if (const auto ipc = per({"cycles", modifiers}); ipc && base == "instructions") {
      return {{"ipc", *ipc, fmt::format("{:.2f} instructions per cycle (IPC)", *ipc)}};
    }
    // The clock runs in every mode, so only unmodified cycles give the frequency.
    if (const auto ghz = per({"task-clock"}); ghz && base == "cycles" && modifiers.empty()) {
      return {{"ghz", *ghz, fmt::format("{:.2f} GHz", *ghz)}};
    }
    const std::string accesses = AccessesOf(base);
    if (const auto rate = per({accesses, modifiers})) {
      std::string name = Lowercase(base.substr(0, base.size() - 2)) + "_rate";
      std::replace(name.begin(), name.end(), '-', '_');
      return {{name, *rate, fmt::format("{:.2f}% of {}", 100 * *rate, accesses)}};
    }
    return std::nullopt;
  }

 private:
  bool whole_cpus_;
  std::map<EventName, uint64_t> values_;
};

template <typename Get>
std::vector<uint64_t> Gather(const std::vector<const CounterTotal*>& runs, Get get) {
  std::vector<uint64_t> values;
  for (const CounterTotal* run : runs) values.push_back(get(*run));
  return values;
}

uint64_t Mean(const std::vector<uint64_t>& values) {
  __uint128_t sum = values.size() / 2;
  for (const uint64_t value : values) sum += value;
  return static_cast<uint64_t>(sum / values.size());
}

bool RanOnlyElsewhere(const CounterReading& reading) {
  return reading.enabled_ns != 0 && reading.elsewhere_ns >= reading.enabled_ns;
}

CounterLine Average(const CounterFold::Key& key, std::vector<const CounterTotal*> runs) {
  CounterLine line{.key = key, .total = *runs.front()};
  const auto elapsed_ns = Gather(runs, [](auto& run) { return run.elapsed_ns; });
  line.total.elapsed_ns = Mean(elapsed_ns);
  line.elapsed_spread = Spread::Of(elapsed_ns);
  if (std::none_of(runs.begin(), runs.end(), [](auto* run) { return run->has_value(); })) {
    return line;
  }
  // A run in which the event found no counter says nothing of its value. One that kept to other
  // CPUs did nothing here, and without that 0 the CPUs' means would add up to more than a run.
  std::erase_if(runs,
                [](auto* run) { return !run->has_value() && !RanOnlyElsewhere(run->reading); });
  for (const auto member :
       {&CounterReading::value, &CounterReading::raw, &CounterReading::enabled_ns,
        &CounterReading::running_ns, &CounterReading::elsewhere_ns}) {
    line.total.reading.*member = Mean(Gather(runs, [&](auto& run) { return run.reading.*member; }));
  }
  // Rounding three means apart must not make an exact count look scaled.
  if (std::none_of(runs.begin(), runs.end(),
                   [](auto* run) { return run->status() == CounterStatus::kScaled; })) {
    CounterReading& mean = line.total.reading;
    mean.elsewhere_ns = mean.enabled_ns - std::min(mean.running_ns, mean.enabled_ns);
  }
  line.spread = Spread::Of(Gather(runs, [](auto& run) { return run.reading.value; }));
  return line;
}

}  // namespace

Spread Spread::Of(const std::vector<uint64_t>& values) {
  const auto [least, most] = std::minmax_element(values.begin(), values.end());
  Spread spread{.runs = values.size(), .least = *least, .most = *most};
  double mean = 0;
  for (const uint64_t value : values) mean += static_cast<double>(value - *least) / values.size();
  spread.mean = static_cast<double>(*least) + mean;
  if (values.size() < 2) return spread;
  double squares = 0;
  for (const uint64_t value : values) squares += std::pow(value - *least - mean, 2);
  spread.deviation = std::sqrt(squares / (values.size() - 1));
  return spread;
}

std::vector<CounterLine> ListCounterLines(const CounterFold& fold) {
  std::vector<CounterLine> lines;
  for (const auto& [key, total] : fold.totals()) lines.push_back({key, total});
  return lines;
}

std::vector<CounterLine> AverageCounterLines(const CounterFold& fold) {
  std::map<CounterFold::Key, std::vector<const CounterTotal*>> runs;
  for (const auto& [key, total] : fold.totals()) {
    runs[{0, key.source, key.place, key.index}].push_back(&total);
  }
  std::vector<CounterLine> lines;
  for (const auto& [key, totals] : runs) lines.push_back(Average(key, totals));
  return lines;
}

void DeriveFigures(std::vector<CounterLine>& lines, bool whole_cpus) {
  for (auto first = lines.begin(); first != lines.end();) {
    const auto last = std::find_if(first, lines.end(), [&](const CounterLine& line) {
      return line.key.stream != first->key.stream || line.key.source != first->key.source ||
             line.key.place != first->key.place;
    });
    const Deriver deriver({first, last}, whole_cpus);
    for (; first != last; ++first) first->derived = deriver.For(first->total);
  }
}

}  // namespace tracerd::inline analysis
