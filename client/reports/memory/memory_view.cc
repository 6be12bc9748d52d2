#include "client/reports/memory/memory_view.h"

#include <bit>

#include "lib/base/units.h"

namespace tracerd::inline reports::inline memory {
namespace {

constexpr size_t kDefaultTextRows = 20;
// With fewer, chance alone can make or hide a hot set.
constexpr uint64_t kLeastAddresses = 200;
// Below this, the samples that gave an address say little about what the program did.
constexpr double kLeastAddressShare = 0.05;

StatusOr<std::optional<AddressRange>> ParseRange(const Arguments& arguments,
                                                 const std::string& option) {
  if (!arguments.Has(option)) return std::nullopt;
  const StatusOr<AddressRange> range = AddressRange::Parse(arguments.Text(option));
  RETURN_IF_ERROR(WithContext(range.status(), "--" + option));
  return *range;
}

std::string Portion(uint64_t part, uint64_t whole) {
  return fmt::format("{} ({:.1f}%)", FormatCount(part), 100.0 * part / whole);
}

}  // namespace

std::vector<Option> MemorySettings::Options() {
  return {{"range", 0, "START+LENGTH", "only memory samples at these virtual addresses"},
          {"hot", 0, "START+LENGTH", "the known hot set, for --view growth and the heat map"},
          {"page-size", 0, "SIZE", "count pages of this size, such as 2M (default: the host's)"},
          {"physical", 0, "", "rank and draw physical addresses, which need scope host"},
          {"fields", 0, "NAME,...", "the columns of --view samples"},
          {"limit", 0, "N", "show at most this many rows"},
          {"title", 0, "TEXT", "the title of an HTML page"}};
}

StatusOr<MemorySettings> MemorySettings::Parse(const ReportRequest& request) {
  const Arguments& arguments = request.arguments;
  MemorySettings settings{.format = request.format,
                          .physical = arguments.Has("physical"),
                          .fields = arguments.List("fields"),
                          .title = arguments.Text("title"),
                          .many_hosts = request.many_hosts,
                          .many_sources = std::ranges::count_if(request.spec.sources(),
                                                                &v1::SourceSpec::has_memory) > 1};
  ASSIGN_OR_RETURN(settings.range, ParseRange(arguments, "range"));
  ASSIGN_OR_RETURN(settings.hot, ParseRange(arguments, "hot"));
  if (settings.range && settings.hot && !settings.range->Holds(*settings.hot)) {
    return Invalid("--hot {} is not inside --range {}, which ends at {:#x}", settings.hot->ToText(),
                   settings.range->ToText(), settings.range->end);
  }
  if (settings.physical && (settings.hot || request.view == "growth")) {
    return Invalid("--hot and --view growth are about virtual addresses, so leave out --physical");
  }
  ASSIGN_OR_RETURN(settings.page_bytes, arguments.SizeBytes("page-size"));
  if (arguments.Has("page-size") && !std::has_single_bit(settings.page_bytes)) {
    return Invalid("--page-size must be a power of two, such as 4K, 2M or 1G");
  }
  ASSIGN_OR_RETURN(
      settings.limit,
      arguments.Number("limit", request.format == Format::kText ? kDefaultTextRows : 0));
  if (settings.limit == 0) settings.limit = SIZE_MAX;
  return settings;
}

void MemoryRun::Count(const Rows& rows) {
  const MemoryFields& fields = MemoryFields::Of(rows);
  const AddressRange range = settings.range.value_or(AddressRange());
  const uint64_t* addresses = rows.column(fields.address);
  const uint64_t* physical_addresses = rows.column(fields.physical_address);
  samples += rows.end - rows.begin;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    with_address += addresses[row] != 0;
    in_range += range.Holds(addresses[row]);
    with_physical_address += physical_addresses[row] != 0;
  }
}

std::string_view MemoryRun::Granted(std::string_view key) const {
  if (std::cmp_greater_equal(source, stream.header.grants_size())) return "";
  return FindProperty(stream.header.grants(static_cast<int>(source)).properties(), key);
}

int MemoryRun::page_shift() const {
  const uint64_t host_bytes = std::max<uint64_t>(stream.header.host().page_size(), 4 * kKiB);
  return std::countr_zero(settings.page_bytes != 0 ? settings.page_bytes : host_bytes);
}

PageFoldOptions MemoryRun::FoldOptions() const {
  return {.range = settings.range.value_or(AddressRange()),
          .page_shift = page_shift(),
          .physical = settings.physical};
}

std::vector<std::string> MemoryRun::Describe() const {
  const std::string rate = Granted("frequency").empty()
                               ? fmt::format("period {}", Granted("period"))
                               : fmt::format("{} Hz", Granted("frequency"));
  std::string counts = fmt::format("{} samples", FormatCount(samples));
  if (samples == 0) {
    counts = Granted("method") == "faults"
                 ? "No samples: the target touched no new page."
                 : "No samples: the target hardly ran in user mode. Run for longer, or raise -F.";
  } else {
    counts += fmt::format("; {} gave an address", Portion(with_address, samples));
    if (settings.physical) {
      counts += fmt::format(", {} a physical one", Portion(with_physical_address, samples));
    }
    if (settings.range) {
      counts += fmt::format("; {} are in {}", Portion(in_range, samples), settings.range->ToText());
    }
    counts += '.';
    if (with_address != 0 && in_range == 0) counts += " Addresses differ from one run to the next.";
  }
  return {
      Printable(fmt::format("{}{}Method {}: {}, {}.", stream.host, stream.host.empty() ? "" : ": ",
                            Granted("method"), Granted("event"), rate)),
      Printable(Granted("meaning")), counts};
}

std::optional<std::string> MemoryRun::WhyInconclusive(const PageFold& fold) const {
  constexpr std::string_view kStart = "Too little to tell whether there is a hot set";
  if (with_address < kLeastAddressShare * samples) {
    return fmt::format("{}: under {:.0f}% of the samples gave an address.", kStart,
                       100 * kLeastAddressShare);
  }
  if (fold.samples() >= kLeastAddresses) return std::nullopt;
  return fmt::format("{}: that takes {} addresses, and there are {}.", kStart, kLeastAddresses,
                     fold.samples());
}

ResultWriter& MemoryRun::BeginRow(ResultWriter& result) const {
  return result.Put(NonEmpty(stream.host), OnlyIf{settings.many_sources, source});
}

ResultWriter MakeMemoryResult(const MemorySettings& settings, Output& out, ResultShape shape) {
  shape.columns =
      JoinColumns({{InCsvIf(settings.many_hosts, "host"), InCsvIf(settings.many_sources, "source")},
                   shape.columns});
  return {out, settings.format, std::move(shape)};
}

}  // namespace tracerd::inline reports::inline memory
