#include "lib/runtimes/v8/functions.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/base/units.h"

namespace tracerd::inline runtimes {
namespace {

constexpr uint32_t kMaxSourceLength = 64 * kMiB;
constexpr size_t kMaxLines = 2'000'000;
constexpr size_t kMaxScriptBytes = 16 * kMiB;

constexpr uint32_t kDebugInfoScript = 24;
constexpr uint32_t kScriptFirstLine = 24;

// A ScopeInfo's flags say which of its optional fields it has.
constexpr uint32_t kHasClassVariable = 1 << 10;
constexpr uint32_t kHasFunctionName = 3 << 12;
constexpr uint32_t kHasInferredName = 1 << 14;
// From this many locals on, their names are in one hash table.
constexpr int32_t kMaxInlinedLocalNames = 75;

struct Declaration {
  std::string name;
  std::optional<uint32_t> start;
};

// A name that is not set is a Smi or undefined, and gives an empty text.
std::optional<std::string> OptionalText(V8Heap& heap, uint64_t word) {
  if (heap.IsString(word)) return heap.Text(word);
  if (V8Smi(word) || heap.As(heap.layout().types.oddball, word)) return "";
  return std::nullopt;
}

std::optional<Declaration> ReadScope(V8Heap& heap, uint64_t scope) {
  const V8Layout& layout = heap.layout();
  const auto flags = heap.Field<uint32_t>(scope, layout.scope_flags);
  const int32_t locals = V8Smi(heap.Field(scope, layout.scope_local_count)).value_or(-1);
  if (locals < 0) return std::nullopt;
  const uint64_t name_words = locals < kMaxInlinedLocalNames ? locals : 1;
  uint64_t offset = layout.scope_locals + 8 * (name_words + locals);
  if (flags & kHasClassVariable) offset += 8;

  std::optional<std::string> name = "";
  if (flags & kHasFunctionName) {
    name = OptionalText(heap, heap.Field(scope, offset));
    offset += 16;
  }
  // The parser infers `a.b` for the function in `a.b = function () {}`.
  if (flags & kHasInferredName) {
    if (name == "") name = OptionalText(heap, heap.Field(scope, offset));
    offset += 8;
  }
  if (!name) return std::nullopt;
  if (layout.scope_start_position != 0) offset = layout.scope_start_position;
  return Declaration{*std::move(name), V8Smi(heap.Field(scope, offset))};
}

std::optional<Declaration> ReadDeclaration(V8Heap& heap, uint64_t shared) {
  const uint64_t name_or_scope = heap.Field(shared, heap.layout().shared_name_or_scope);
  if (heap.As(heap.layout().types.scope_info, name_or_scope)) return ReadScope(heap, name_or_scope);
  if (!heap.IsString(name_or_scope) && !V8Smi(name_or_scope)) return std::nullopt;
  std::optional<std::string> name = OptionalText(heap, name_or_scope);
  if (!name) return std::nullopt;
  return Declaration{.name = *std::move(name)};
}

// An ES module is named by its URL.
std::string PathOf(std::string_view name) {
  constexpr std::string_view kFileScheme = "file://";
  if (!name.starts_with(kFileScheme)) return std::string(name);
  name = name.substr(0, name.find_first_of("?#")).substr(kFileScheme.size());
  std::string path;
  for (size_t i = 0; i < name.size(); ++i) {
    const std::optional<uint8_t> escaped =
        name[i] == '%' ? ParseInteger<uint8_t>(name.substr(i + 1, 2), 16) : std::nullopt;
    path += escaped ? static_cast<char>(*escaped) : name[i];
    if (escaped) i += 2;
  }
  return path;
}

std::vector<uint32_t> LineStarts(V8Heap& heap, uint64_t source) {
  std::vector<uint32_t> starts = {0};
  uint32_t offset = 0;
  char16_t last = 0;
  const bool is_whole = heap.VisitString(source, kMaxSourceLength, [&](std::u16string_view piece) {
    for (const char16_t unit : piece) {
      ++offset;
      if (unit == '\n' && last == '\r') {
        starts.back() = offset;
      } else if (unit == '\n' || unit == '\r' || unit == u'\u2028' || unit == u'\u2029') {
        if (starts.size() < kMaxLines) starts.push_back(offset);
      }
      last = unit;
    }
  });
  if (!is_whole || starts.size() == kMaxLines) return {};
  return starts;
}

uint64_t ScriptOf(V8Heap& heap, uint64_t shared) {
  const V8Layout& layout = heap.layout();
  uint64_t script = heap.Field(shared, layout.facts.frames.shared_script);
  // Before V8 12, a debugger or a count of coverage puts its own object in between.
  if (heap.As(layout.types.debug_info, script)) script = heap.Field(script, kDebugInfoScript);
  return heap.As(layout.types.script, script);
}

}  // namespace

std::optional<uint64_t> V8IdentityOf(V8Heap& heap, uint64_t shared) {
  if (!heap.As(heap.layout().types.shared, shared)) return std::nullopt;
  const V8Facts& facts = heap.layout().facts;
  return V8Identity(
      heap.Field(heap.Field(shared, facts.frames.shared_script), facts.frames.script_id) >> 32,
      heap.Field<uint32_t>(shared, facts.frames.shared_literal_id));
}

bool IsV8Builtin(V8Heap& heap, uint64_t shared) {
  const V8Layout& layout = heap.layout();
  return V8Smi(heap.Field(shared, V8Layout::kSharedData)) &&
         heap.As(layout.types.oddball, heap.Field(shared, layout.facts.frames.shared_script));
}

std::optional<ManagedFrame> V8Functions::Describe(V8Heap& heap, uint64_t shared,
                                                  std::optional<uint32_t> position) {
  if (!heap.As(heap.layout().types.shared, shared)) return std::nullopt;
  std::optional<Declaration> declaration = ReadDeclaration(heap, shared);
  if (!declaration) return std::nullopt;
  ManagedFrame frame{.function = std::move(declaration->name)};
  const uint64_t script_object = ScriptOf(heap, shared);
  if (script_object == 0) return IsV8Builtin(heap, shared) ? std::optional(frame) : std::nullopt;
  const Script* script = FindScript(heap, script_object);
  if (script == nullptr) return std::nullopt;
  const auto line_at = [script](std::optional<uint32_t> offset) -> uint32_t {
    if (!offset || script->line_starts.empty()) return 0;
    const auto next = std::ranges::upper_bound(script->line_starts, *offset);
    return std::max<int64_t>(next - script->line_starts.begin() + script->first_line, 0);
  };
  // A file has many such functions, which would otherwise all be one row.
  if (frame.function.empty()) {
    frame.function = fmt::format("(anonymous:{})", line_at(declaration->start));
  }
  frame.file = script->file;
  frame.line = line_at(position ? position : declaration->start);
  return frame;
}

const V8Functions::Script* V8Functions::FindScript(V8Heap& heap, uint64_t script) {
  const V8Layout& layout = heap.layout();
  const std::pair key(script, heap.Field(script, layout.facts.frames.script_id));
  if (const auto known = scripts_.find(key); known != scripts_.end()) return &known->second;
  const std::optional<std::string> name =
      OptionalText(heap, heap.Field(script, layout.script_name));
  const uint64_t source = heap.Field(script, layout.script_source);
  // The collector may be moving them just now.
  if (!name || !heap.TypeOf(source)) return nullptr;
  if (script_bytes_ > kMaxScriptBytes) {
    scripts_.clear();
    script_bytes_ = 0;
  }
  Script& added = scripts_[key];
  added = {.file = PathOf(*name),
           .first_line = V8Smi(heap.Field(script, kScriptFirstLine)).value_or(0),
           .line_starts = LineStarts(heap, source)};
  script_bytes_ += sizeof added + added.file.size() + 4 * added.line_starts.capacity();
  return &added;
}

}  // namespace tracerd::inline runtimes
