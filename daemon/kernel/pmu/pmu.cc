#include "daemon/kernel/pmu/pmu.h"

#include <bit>
#include <charconv>

#include "daemon/host/kernel_files.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace tracerd::inline pmu {
namespace {

constexpr std::string_view kWordNames[] = {"config", "config1", "config2"};

__u64& Word(perf_event_attr& attr, int word) {
  return word == 0 ? attr.config : word == 1 ? attr.config1 : attr.config2;
}

std::optional<int> FindWord(std::string_view name) {
  const auto* word = std::find(std::begin(kWordNames), std::end(kWordNames), name);
  if (word == std::end(kWordNames)) return std::nullopt;
  return word - std::begin(kWordNames);
}

std::optional<TermFormat> ParseFormat(std::string_view text) {
  const auto parts = Split(text, ':');
  if (parts.size() != 2) return std::nullopt;
  const auto word = FindWord(parts[0]);
  // Bits are listed in the same way as CPUs.
  const auto bits = ParseCpuList(parts[1]);
  if (!word || !bits.ok() || bits->empty() || bits->back() >= 64) return std::nullopt;
  TermFormat format{.word = *word};
  for (const uint32_t bit : *bits) format.mask |= uint64_t{1} << bit;
  return format;
}

// The files NAME.unit, NAME.scale and so on describe the event NAME.
bool DescribesAlias(std::string_view file) {
  return file.ends_with(".unit") || file.ends_with(".scale") || file.ends_with(".per-pkg") ||
         file.ends_with(".snapshot");
}

bool IsBoxOf(std::string_view pmu, std::string_view family) {
  if (!pmu.starts_with(family)) return false;
  pmu.remove_prefix(family.size());
  return pmu.empty() || (pmu.front() == '_' && ParseInteger<uint32_t>(pmu.substr(1)));
}

}  // namespace

uint64_t TermFormat::largest() const { return ~uint64_t{0} >> (64 - std::popcount(mask)); }

bool TermFormat::Set(perf_event_attr& attr, uint64_t value) const {
  if (value > largest()) return false;
  __u64& config = Word(attr, word);
  config &= ~mask;
  for (uint64_t left = mask; left != 0; left &= left - 1, value >>= 1) {
    config |= (value & 1) << std::countr_zero(left);
  }
  return true;
}

bool TermFormat::IsSet(perf_event_attr attr) const { return (Word(attr, word) & mask) != 0; }

std::optional<TermFormat> Pmu::FindTerm(const std::string& term) const {
  if (const auto word = FindWord(term)) return TermFormat{*word, ~uint64_t{0}};
  const auto text = ReadValue(directory + "/format/" + term);
  return text ? ParseFormat(*text) : std::nullopt;
}

std::vector<std::string> Pmu::TermNames() const {
  std::vector<std::string> names = NamesIn(directory + "/format");
  names.insert(names.end(), std::begin(kWordNames), std::end(kWordNames));
  return names;
}

std::optional<PmuAlias> Pmu::FindAlias(const std::string& alias) const {
  if (DescribesAlias(alias)) return std::nullopt;
  const std::string path = directory + "/events/" + alias;
  const auto terms = ReadValue(path);
  if (!terms) return std::nullopt;
  PmuAlias found{.terms = *terms, .unit = ReadValue(path + ".unit").value_or("")};
  const std::string scale = ReadValue(path + ".scale").value_or("1");
  std::from_chars(scale.data(), scale.data() + scale.size(), found.scale);
  return found;
}

std::vector<std::string> Pmu::AliasNames() const {
  std::vector<std::string> names = NamesIn(directory + "/events");
  std::erase_if(names, DescribesAlias);
  return names;
}

std::vector<Pmu> ListPmus(const std::string& pmu_directory) {
  std::vector<Pmu> pmus;
  for (const std::string& name : NamesIn(pmu_directory)) {
    Pmu pmu{.name = name, .directory = pmu_directory + "/" + name};
    const auto type = ReadNumber<uint32_t>(pmu.directory + "/type");
    if (!type) continue;
    pmu.type = *type;
    auto cpus = ReadValue(pmu.directory + "/cpus");
    pmu.core = cpus || name == "cpu";
    if (!pmu.core) {
      cpus = ReadValue(pmu.directory + "/cpumask");
      pmu.host_wide = cpus.has_value();
    }
    if (cpus) pmu.cpus = ParseCpuList(*cpus).value_or(std::vector<uint32_t>());
    // A kind of core that is wholly offline lists no CPUs, which must not read as "any".
    if (pmu.core && cpus && pmu.cpus.empty()) continue;
    pmus.push_back(std::move(pmu));
  }
  return pmus;
}

std::vector<const Pmu*> MatchPmus(const std::vector<Pmu>& pmus, std::string_view name) {
  std::vector<const Pmu*> matches;
  for (const Pmu& pmu : pmus) {
    if (pmu.name == name) return {&pmu};
    const bool is_box = pmu.host_wide && (IsBoxOf(pmu.name, name) ||
                                          IsBoxOf(pmu.name, fmt::format("uncore_{}", name)));
    if (is_box || (pmu.core && name == "cpu")) matches.push_back(&pmu);
  }
  return matches;
}

}  // namespace tracerd::inline pmu
