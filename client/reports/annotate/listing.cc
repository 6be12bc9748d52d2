#include "client/reports/annotate/listing.h"

#include <algorithm>
#include <set>

namespace tracerd::inline reports::inline annotate {
namespace {

constexpr uint32_t kContextLines = 3;
// Fewer lines than this between two that are shown are shown too.
constexpr uint32_t kShortestGap = 8;

// Adds those of `numbers` that the file has, and every line with a cost.
void AddLines(const std::string& path, const SourceText& source, const LineCosts& costs,
              std::set<uint32_t> numbers, CostListing& listing) {
  listing.Warn(source.warning);
  listing.has_content |= !source.lines.empty();
  if (!source.lines.empty() && costs.rbegin()->first > source.lines.size()) {
    listing.Warn(fmt::format("{} no longer matches: it has {} lines, and line {} has samples",
                             Printable(path), source.lines.size(), costs.rbegin()->first));
  }
  for (const auto& [number, cost] : costs) numbers.insert(number);
  uint32_t previous = 0;
  for (const uint32_t number : numbers) {
    if (previous != 0 && number != previous + 1 && !source.lines.empty()) {
      listing.rows.push_back({.text = "..."});
    }
    previous = number;
    const auto cost = costs.find(number);
    listing.rows.push_back({.kind = CostRow::kLine,
                            .text = number <= source.lines.size() ? source.lines[number - 1] : "",
                            .file = path,
                            .line = number,
                            .cost = cost == costs.end() ? SpotCost() : cost->second});
  }
}

std::set<uint32_t> ContextOf(const LineCosts& costs, size_t lines) {
  std::set<uint32_t> numbers;
  for (const auto& [number, cost] : costs) {
    uint64_t first = number > kContextLines ? number - kContextLines : 1;
    if (!numbers.empty() && first <= *numbers.rbegin() + kShortestGap) first = *numbers.rbegin();
    const uint64_t last = std::min<uint64_t>(uint64_t{number} + kContextLines, lines);
    for (uint64_t shown = first; shown <= last; ++shown) numbers.insert(shown);
  }
  return numbers;
}

// One stretch of code. A function has several if it was inlined, or is in several builds.
class BodyLister {
 public:
  using Frames = std::multimap<uint64_t, std::pair<const FrameTable::Frame*, SpotCost>>;

  BodyLister(const FrameTable& table, Materials& materials, bool with_source, Frames frames,
             CostListing& listing)
      : table_(table),
        materials_(materials),
        with_source_(with_source),
        frames_(std::move(frames)),
        first_(*frames_.begin()->second.first),
        listing_(listing) {}

  void List(X86Syntax syntax) {
    const StatusOr<Disassembly> instructions = Instructions(syntax);
    if (instructions.ok()) {
      listing_.has_content = true;
      for (const DisassembledInstruction& instruction : *instructions) Add(instruction);
    } else {
      listing_.Warn(MessageOf(instructions.status()));
    }
    // Samples are not lost for want of the code.
    while (!frames_.empty()) Add({.address = frames_.begin()->first, .size = 1});
  }

 private:
  StatusOr<Disassembly> Instructions(X86Syntax syntax) {
    ASSIGN_OR_RETURN(const FunctionCode code, materials_.Code(first_, frames_.rbegin()->first));
    listing_.Warn(code.warning);
    start_ = code.address;
    size_ = code.bytes.size();
    return Disassemble(code.machine, code.bytes, code.address, syntax);
  }

  void Add(const DisassembledInstruction& instruction) {
    CostRow row{
        .kind = CostRow::kInstruction, .text = instruction.text, .address = instruction.address};
    // A caller's frame is one byte before its return address, so inside its call instruction.
    auto frame = frames_.lower_bound(instruction.address);
    for (; frame != frames_.end() && frame->first - instruction.address < instruction.size;
         frame = frames_.erase(frame)) {
      row.cost += frame->second.second;
      row.file = table_.file(frame->second.first->locations.front().file);
      row.line = frame->second.first->locations.front().line;
    }
    if (row.line == 0) {
      const AddressName name = materials_.Name(first_.module, instruction.address, true);
      if (!name.locations.empty()) {
        row.file = name.locations.front().file;
        row.line = name.locations.front().line;
      }
    }
    if (instruction.target) row.text += TargetName(*instruction.target);
    if (row.line != 0 && std::tie(row.file, row.line) != std::tie(file_, line_)) AddPlace(row);
    listing_.rows.push_back(std::move(row));
  }

  std::string TargetName(uint64_t target) {
    if (target - start_ < size_) return "";
    const AddressName name = materials_.Name(first_.module, target, false);
    if (name.locations.empty()) return "";
    const std::string& function = name.locations.back().function;
    if (name.function_offset == 0) return fmt::format(" <{}>", function);
    return fmt::format(" <{}+{:#x}>", function, name.function_offset);
  }

  void AddPlace(const CostRow& row) {
    file_ = row.file;
    line_ = row.line;
    std::string text = fmt::format("{}:{}", file_.substr(file_.rfind('/') + 1), line_);
    if (with_source_) {
      const SourceText& source = materials_.Source(file_, first_.module);
      listing_.Warn(source.warning);
      if (line_ <= source.lines.size()) text.append("  ").append(Trim(source.lines[line_ - 1]));
    }
    listing_.rows.push_back({.text = std::move(text)});
  }

  const FrameTable& table_;
  Materials& materials_;
  bool with_source_;
  // By address: those that are not listed yet.
  Frames frames_;
  const FrameTable::Frame& first_;
  CostListing& listing_;
  uint64_t start_ = 0;
  uint64_t size_ = 0;
  std::string file_;
  uint32_t line_ = 0;
};

}  // namespace

void CostListing::Warn(const std::string& warning) {
  if (!warning.empty() && std::ranges::find(warnings, warning) == warnings.end()) {
    warnings.push_back(warning);
  }
}

CostListing ListSource(const FrameTable& table, const FunctionDetail& function,
                       Materials& materials) {
  CostListing listing;
  for (const bool home : {true, false}) {
    for (const auto& [file, costs] : function.files) {
      if ((file == function.home) != home) continue;
      const std::string& path = table.file(file);
      const SourceText& source = materials.Source(path, table.function(function.function).module);
      listing.rows.push_back({.text = home ? path : "inlined from " + path});
      AddLines(path, source, costs, ContextOf(costs, source.lines.size()), listing);
    }
  }
  return listing;
}

CostListing ListWholeFile(const std::string& path, const FileDetail& file, Materials& materials) {
  const SourceText& source = materials.Source(path, file.module);
  std::set<uint32_t> numbers;
  for (uint32_t number = 1; number <= source.lines.size(); ++number) numbers.insert(number);
  CostListing listing;
  AddLines(path, source, file.lines, std::move(numbers), listing);
  return listing;
}

CostListing ListCode(const FrameTable& table, const FunctionDetail& function, Materials& materials,
                     X86Syntax syntax, bool with_source) {
  std::map<std::pair<ModuleId, uint64_t>, BodyLister::Frames> bodies;
  for (const auto& [id, cost] : function.frames) {
    const FrameTable::Frame& frame = table.frame(id);
    bodies[{frame.module, frame.entry()}].emplace(frame.address, std::pair(&frame, cost));
  }
  CostListing listing;
  for (auto& [place, frames] : bodies) {
    const FunctionId holder = frames.begin()->second.first->function();
    if (bodies.size() > 1 || holder != function.function) {
      listing.rows.push_back(
          {.text = fmt::format("in {}, at {:#x}", table.function(holder).name, place.second)});
    }
    BodyLister(table, materials, with_source, std::move(frames), listing).List(syntax);
  }
  return listing;
}

}  // namespace tracerd::inline reports::inline annotate
