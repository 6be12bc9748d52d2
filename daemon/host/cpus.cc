#include "daemon/host/cpus.h"

#include <unistd.h>

#include <numeric>

#include "lib/base/fd.h"
#include "lib/base/units.h"

namespace tracerd::inline host {
namespace {

std::vector<uint32_t> ReadCpus(const std::string& file, int count_without_sysfs) {
  auto cpus = ParseCpuList(ReadFile("/sys/devices/system/cpu/" + file).value_or(""));
  if (cpus.ok() && !cpus->empty()) return *std::move(cpus);
  std::vector<uint32_t> numbered(sysconf(count_without_sysfs));
  std::iota(numbered.begin(), numbered.end(), 0);
  return numbered;
}

}  // namespace

std::vector<uint32_t> OnlineCpus() { return ReadCpus("online", _SC_NPROCESSORS_ONLN); }
std::vector<uint32_t> PresentCpus() { return ReadCpus("present", _SC_NPROCESSORS_ONLN); }
std::vector<uint32_t> PossibleCpus() { return ReadCpus("possible", _SC_NPROCESSORS_CONF); }

}  // namespace tracerd::inline host
