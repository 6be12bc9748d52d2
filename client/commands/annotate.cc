// tracerctl annotate: a recorded profile's source lines and instructions, with their samples.
#include <filesystem>
#include <set>

#include "client/cli/terminal.h"
#include "client/cli/verb.h"
#include "client/commands/default_recording.h"
#include "client/reports/annotate/listing_writer.h"
#include "client/reports/annotate/selection.h"
#include "client/reports/profile/cells.h"
#include "lib/stream/merged_addresses.h"
#include "lib/stream/schema.h"

namespace tracerd::inline commands {
namespace {

namespace fs = std::filesystem;

// Starts each file of --output-dir, and tells it from a source that must not be overwritten.
constexpr std::string_view kFileMark = "# tracerctl annotate: ";

std::vector<Option> AnnotateOptions() {
  return JoinOptions(
      {{InputOption(),
        {"source", 0, "", "show source lines (the default, where they can be found)"},
        {"asm", 0, "", "show instructions; with --source, each under its line"},
        {"disassembler-style", 'M', "STYLE", "for x86: att (default) or intel"},
        {"search-dirs", 0, "DIR,...", "look here for sources that have moved"},
        {"base-dirs", 0, "DIR,...", "take these off the front of the recorded source paths"},
        {"output-dir", 0, "DIR", "write whole annotated source files under here"}},
       SelectionOptions(),
       RecordedProfileOptions(TableFormats()),
       BinarySearch::Options()});
}

bool IsManaged(const FrameTable& table, FunctionId function) {
  return table.module_of(function).kind() == v1::Module::MANAGED;
}

// Among functions that have instructions, one that has none is shown as source.
Status CheckForInstructions(const FrameTable& table, std::span<const FunctionId> functions) {
  if (!std::ranges::all_of(functions, [&](FunctionId id) { return IsManaged(table, id); })) {
    return OkStatus();
  }
  return Failed("{} is run by {}, and a recording has no instructions for it; use --source",
                Printable(table.function(functions.front()).name),
                Printable(table.module_of(functions.front()).runtime()));
}

CostListing ListFunction(const Arguments& arguments, X86Syntax syntax, const FrameTable& table,
                         const FunctionDetail& function, Materials& materials) {
  if (IsManaged(table, function.function)) {
    CostListing source = ListSource(table, function, materials);
    if (function.files.empty()) source.Warn("its runtime keeps no source lines for it");
    if (arguments.Has("asm")) source.Warn("a recording has no instructions for managed functions");
    return source;
  }
  if (arguments.Has("asm")) {
    return ListCode(table, function, materials, syntax, arguments.Has("source"));
  }
  CostListing source = ListSource(table, function, materials);
  if (function.files.empty()) {
    source.Warn("no source lines are known: build with -g, or name debug files with --debug-dir");
  }
  if (source.has_content || arguments.Has("source")) return source;
  CostListing code = ListCode(table, function, materials, syntax, false);
  const bool use_code = code.has_content || source.rows.empty();
  for (const std::string& warning : (use_code ? source : code).warnings) {
    (use_code ? code : source).Warn(warning);
  }
  return use_code ? code : source;
}

// A recorded path may hold "..", and must not lead out of the directory.
fs::path PathUnder(const fs::path& directory, const std::string& recorded) {
  return directory / (fs::path("/") / recorded).lexically_normal().relative_path();
}

Status WriteAnnotatedFile(const fs::path& path, std::string_view text, Readers readers) {
  const StatusOr<std::string> existing = ReadFile(path);
  // A file that cannot be read, or is too long to, may be a source as well.
  if (existing.ok() ? !existing->starts_with(kFileMark) : !absl::IsNotFound(existing.status())) {
    return Failed("{} is not an annotated file, so it is not overwritten; name a new --output-dir",
                  Printable(path.native()));
  }
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) {
    return ErrnoError(error.value(), "cannot create {}", Printable(path.parent_path().native()));
  }
  ASSIGN_OR_RETURN(const auto file, OutputFile::Open(path));
  RETURN_IF_ERROR(file->Begin(readers));
  RETURN_IF_ERROR(WithContext(WriteAll(file->fd(), text), path.native()));
  RETURN_IF_ERROR(file->Keep());
  return file->Close();
}

Status WriteDirectory(const std::string& directory, const RecordedProfile& recorded,
                      std::span<const FunctionId> functions, Materials& materials) {
  const Profile& profile = recorded.profile;
  size_t written = 0;
  for (const auto& [id, file] : DetailFiles(profile, functions)) {
    const std::string& path = profile.table->file(id);
    const CostListing listing = ListWholeFile(path, file, materials);
    for (const std::string& warning : listing.warnings) PrintNote("warning: " + warning);
    if (!listing.has_content) continue;
    Output out;
    out.Print("{}{}\n", kFileMark, Printable(path));
    WriteHeading(profile, out);
    WriteListingText(profile, listing, out);
    RETURN_IF_ERROR(WriteAnnotatedFile(PathUnder(directory, materials.search().WithoutBase(path)),
                                       out.contents(), recorded.readers));
    ++written;
  }
  if (written == 0) {
    return NotFound("no source file with samples was found; see --search-dirs and --debug-dir");
  }
  PrintNote(fmt::format("annotated {} files under {}", written, Printable(directory)));
  return OkStatus();
}

Status CheckUsage(const Arguments& arguments) {
  if (arguments.operands.empty()) {
    return Invalid("annotate needs a recording: tracerctl annotate FILE.tracer [FUNCTION]");
  }
  if (!arguments.Has("output-dir")) return OkStatus();
  if (arguments.Text("output-dir").empty()) return Invalid("--output-dir needs a directory");
  if (arguments.Has("asm") || arguments.Has("output") || arguments.Has("format")) {
    return Invalid(
        "--output-dir writes source files as text, so it takes no --asm, -o or --format");
  }
  return OkStatus();
}

StatusOr<int> RunAnnotate(const Arguments& given) {
  const Arguments arguments = WithInputFirst(given);
  RETURN_IF_ERROR(CheckUsage(arguments));
  ASSIGN_OR_RETURN(const ProfileSettings settings, ParseProfileSettings(arguments));
  ASSIGN_OR_RETURN(const auto style, arguments.Choice("disassembler-style", {"att", "intel"}));
  ASSIGN_OR_RETURN(BinarySearch search, BinarySearch::Parse(arguments, true));
  const auto finder = std::make_shared<BinaryFinder>(std::move(search));
  ASSIGN_OR_RETURN(
      const RecordedProfile recorded,
      RecordedProfile::Load(arguments.operands[0], settings.fold, arguments.Text("event"), finder));
  for (const v1::Grant& grant : recorded.header.grants()) {
    if (arguments.Has("asm") && FindNumber(grant.properties(), kMergedAddressesProperty)) {
      return Failed(
          "a history keeps lines and not instructions; for --asm, record with `tracerctl profile`");
    }
  }
  const Profile& profile = recorded.profile;
  ASSIGN_OR_RETURN(const std::vector<FunctionId> functions,
                   SelectForAnnotation(profile, std::span(arguments.operands).subspan(1), settings,
                                       arguments.Has("output-dir")));
  if (functions.empty()) return NotFound("no function has samples to annotate");
  if (arguments.Has("asm")) RETURN_IF_ERROR(CheckForInstructions(*profile.table, functions));
  Materials materials(recorded, *finder,
                      {arguments.List("search-dirs"), arguments.List("base-dirs")});
  if (arguments.Has("output-dir")) {
    RETURN_IF_ERROR(WriteDirectory(arguments.Text("output-dir"), recorded, functions, materials));
    return 0;
  }

  const X86Syntax syntax = style == "intel" ? X86Syntax::kIntel : X86Syntax::kAtt;
  std::vector<Annotation> annotations;
  std::set<std::string> warnings;
  for (const FunctionDetail& function : DetailFunctions(profile, functions)) {
    CostListing listing = ListFunction(arguments, syntax, *profile.table, function, materials);
    warnings.insert(listing.warnings.begin(), listing.warnings.end());
    annotations.push_back({function.function, function.cost, std::move(listing)});
  }
  const auto write = [&](Format format, Output& out) {
    WriteAnnotations(profile, annotations, format, out);
    if (format == Format::kText && !arguments.Has("output")) return;
    for (const std::string& warning : std::exchange(warnings, {})) PrintNote("warning: " + warning);
  };
  RETURN_IF_ERROR(WriteOutputs(arguments, TableFormats(), {&recorded}, write));
  return 0;
}

const Registered<Verb> kAnnotate({.name = "annotate",
                                  .summary = "show source lines or instructions with their samples",
                                  .operands = "[FILE [FUNCTION...]]",
                                  .input_files = 1,
                                  .options = AnnotateOptions,
                                  .run = RunAnnotate,
                                  .question = Question::kWhatWasRecorded});

}  // namespace
}  // namespace tracerd::inline commands
