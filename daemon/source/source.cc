#include "daemon/source/source.h"

#include "daemon/host/cpus.h"

namespace tracerd::inline source {

std::vector<uint32_t> SourceContext::Cpus() const {
  std::vector<uint32_t> cpus = OnlineCpus();
  std::erase_if(cpus, [this](uint32_t cpu) { return !target.HasCpu(cpu); });
  return cpus;
}

uint64_t SourceContext::BufferBytes(uint32_t cpu, uint64_t default_total_bytes, uint64_t min_bytes,
                                    uint64_t max_bytes) const {
  for (const v1::CpuBuffer& buffer : session.buffers().per_cpu()) {
    if (buffer.cpu() == cpu) return buffer.size_bytes();
  }
  if (session.buffers().size_bytes() != 0) return session.buffers().size_bytes();
  return std::clamp(default_total_bytes / std::max<size_t>(Cpus().size(), 1), min_bytes, max_bytes);
}

void AddTotal(v1::Totals& totals, std::string_view name, uint64_t value) {
  v1::Total& total = *totals.add_values();
  total.set_name(std::string(name));
  total.set_value(value);
}

}  // namespace tracerd::inline source
