// history_week FOLDER END_SECONDS DAYS FULL_HOURS: writes the history of a 64-core host that is
// always busy, through the daemon's own writer. The last FULL_HOURS have every sample. To be quick,
// earlier ones read usage every 30 s, and have a twentieth of the samples, or before the last day
// hardly any. A timeline reads no samples.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "tests/support/simulated_host.h"

namespace tracerd::rig {
namespace {

constexpr uint32_t kCores = 64;
constexpr uint32_t kServices = 40;
constexpr uint32_t kIdleUnits = 60;
constexpr uint32_t kFunctionsPerService = 4'000;
constexpr uint32_t kKernelPaths = 300;
constexpr double kStacksPerService = 1e6;
constexpr uint64_t kHourNs = 3600 * kSecond;

uint64_t Mix(uint64_t a, uint64_t b) {
  const unsigned __int128 product =
      static_cast<unsigned __int128>(a * 0x2545f4914f6cdd1d + b + 1) * 0x9e3779b97f4a7c15;
  return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
}

// Stacks form a tree, in which the lower numbers are nearer the root. A third end in the kernel.
std::vector<SimulatedFrame> StackOf(uint32_t service, uint32_t number) {
  std::vector<SimulatedFrame> frames;
  if (const uint64_t hash = Mix(number, service); hash % 3 == 0) {
    for (uint64_t path = hash / 3 % kKernelPaths + 1; path > 0; path /= 2) {
      frames.push_back({fmt::format("kernel_function_{}", path), "[kernel]"});
    }
  }
  const std::string module = fmt::format("/opt/service{}/bin/server", service);
  const auto add = [&](uint64_t hash) {
    // As in any program, a few functions are in most stacks.
    const double rank = 1.0 * (hash % 1'000'000) / 1'000'000;
    const auto function = static_cast<uint64_t>(kFunctionsPerService * std::pow(rank, 8));
    frames.push_back({fmt::format("service{}::Component{}::Handle{:x}", service, function / 20,
                                  Mix(function, service) >> 36),
                      module, static_cast<uint32_t>(function % 900 + 1 + (hash >> 40) % 3)});
  };
  for (; number > 0; number /= 2 + Mix(number, 1) % 3) {
    for (uint64_t i = 0; i <= Mix(number, 2) % 3; ++i) add(Mix(number, 3 + i));
  }
  for (uint64_t i = 0; i < 12; ++i) add(Mix(i, 99));
  return frames;
}

void Generate(HistoryFolder& folder, uint64_t since_ns, uint64_t full_from_ns, uint64_t until_ns) {
  std::vector<SimulatedTask> tasks;
  std::vector<double> weights;
  for (uint32_t i = 0; i < kServices + kIdleUnits; ++i) {
    tasks.emplace_back(1000 + 100 * i, fmt::format("server{}", i), fmt::format("s{}.service", i));
    if (i < kServices) weights.push_back(1.0 / (i + 1));
  }
  std::mt19937_64 random(since_ns);
  std::discrete_distribution<uint32_t> pick_service(weights.begin(), weights.end());
  std::uniform_real_distribution<double> uniform(1e-9, 1);
  SimulatedHost host(folder, since_ns);
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> stacks;
  for (uint64_t segment = 0; host.wall_ns() < until_ns;) {
    if (std::exchange(segment, host.segment()) != host.segment()) stacks.clear();
    const bool is_full = host.wall_ns() >= full_from_ns;
    const uint64_t step_ns = is_full ? kSyncPeriodNs : 30 * kSecond;
    const uint64_t sparseness = is_full ? 1 : host.wall_ns() + 25 * kHourNs >= until_ns ? 20 : 2000;
    const uint64_t samples = kCores * step_ns / SimulatedHost::kPeriodNs / sparseness;
    std::vector<uint64_t> counts(tasks.size());
    for (uint64_t i = 0; i < samples; ++i) {
      const uint32_t service = pick_service(random);
      // A Pareto distribution: a fifth or so of the samples of any five minutes are distinct.
      const auto number =
          static_cast<uint32_t>(std::fmod(4 * std::pow(uniform(random), -3), kStacksPerService));
      uint32_t& stack = stacks[{service, number}];
      if (stack == 0) stack = host.Stack(StackOf(service, number));
      host.Sample(tasks[service], stack, step_ns * i / samples, random() % 8);
      ++counts[service];
    }
    for (size_t i = 0; i < tasks.size(); ++i) {
      const uint64_t cpu_ns = kCores * step_ns / samples * counts[i];
      host.Use(tasks[i], cpu_ns, cpu_ns / 20, (20 + i) * kMiB + cpu_ns / 100);
    }
    for (int i = 0; i < 10; ++i) host.Exec(tasks[random() % tasks.size()], "/usr/bin/true");
    host.Step(step_ns);
  }
}

int Main(const std::vector<std::string>& args) {
  const auto number = [&](size_t i) { return ParseInteger<uint64_t>(args[i]).value_or(0); };
  if (args.size() != 4) return 2;
  const auto folder = HistoryFolder::Open(args[0], {kNever, kNever}, "00000000");
  if (!folder.ok()) {
    fmt::print(stderr, "{}\n", MessageOf(folder.status()));
    return 1;
  }
  const uint64_t end_ns = number(1) * kSecond;
  Generate(**folder, end_ns - number(2) * 24 * kHourNs, end_ns - number(3) * kHourNs, end_ns);
  return 0;
}

}  // namespace
}  // namespace tracerd::rig

int main(int argc, char** argv) { return tracerd::rig::Main({argv + 1, argv + argc}); }
