#include "tests/integration/stress/stress.h"

#include <unistd.h>

#include "tests/support/probing.h"

namespace tracerd::rig {
namespace {

uint64_t Seed() {
  const char* seed = getenv("TRACERD_STRESS_SEED");
  return seed != nullptr ? std::stoull(seed) : 1;
}

}  // namespace

bool IsLongForm() { return getenv("TRACERD_STRESS_LONG") != nullptr; }

StressTest::StressTest() : random_(Seed()) {
  // In place of the rig's limit on a test's time.
  if (IsLongForm()) alarm(2 * 3600);
}

SteadyTarget::SteadyTarget(const TempDir& folder, const User& user)
    : program_(folder.Copy(Workload("steady_calls"), fmt::format("steady{}", user.uid))),
      process_({program_}, {.user = user, .interactive = true}) {
  EXPECT_TRUE(process_.WaitForOut("ready"));
}

bool SteadyTarget::CodeIsIntact() const { return rig::CodeIsIntact(pid(), program_); }

bool SteadyTarget::EndsWell() {
  const bool was_running = process_.Running();
  process_.CloseInput();
  return process_.Wait().status == 0 && was_running;
}

uint64_t MetricValue(std::string_view metrics, std::string_view series) {
  for (const std::string_view line : Lines(metrics)) {
    if (line.starts_with(series)) return std::stod(std::string(Words(line).back()));
  }
  ADD_FAILURE() << "there is no series " << series;
  return 0;
}

}  // namespace tracerd::rig
