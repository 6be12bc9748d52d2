#include "client/reports/destination.h"

#include <unistd.h>

namespace tracerd::inline reports {
namespace {

StatusOr<std::unique_ptr<Destination>> OpenOne(const std::string& path,
                                               const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Format format, FormatOfPath(path, arguments));
  if (path == kStdoutPath) {
    if (IsBinary(format) && isatty(STDOUT_FILENO))
      return Invalid("the format {} is not for a terminal; give -o FILE", FormatName(format));
    return std::make_unique<Destination>("stdout", format, nullptr);
  }
  ASSIGN_OR_RETURN(auto file, OutputFile::Open(path));
  return std::make_unique<Destination>(path, format, std::move(file));
}

}  // namespace

StatusOr<Destinations> Destination::OpenAll(const Arguments& arguments) {
  RETURN_IF_ERROR(CheckOutputsAreSpare(arguments));
  Destinations destinations;
  for (const std::string& path : OutputPaths(arguments)) {
    ASSIGN_OR_RETURN(destinations.emplace_back(), OpenOne(path, arguments));
  }
  return destinations;
}

Destination::Destination(std::string name, Format format, std::unique_ptr<OutputFile> file)
    : name_(std::move(name)), format_(format), file_(std::move(file)), out_(fd(), name_) {}

int Destination::fd() const { return file_ ? file_->fd() : STDOUT_FILENO; }

Status Destination::Begin(Readers readers) { return file_ ? file_->Begin(readers) : OkStatus(); }

void Destination::Flush() { status_.Update(out_.Flush()); }

void Destination::Keep() {
  Flush();
  // What fitted on a full disk is better than no file, but not better than an older, whole one.
  if (file_ && (status_.ok() || (!older_remains() && !IsEmpty()))) status_.Update(file_->Keep());
}

void Destination::Close() {
  Flush();
  if (file_) status_.Update(file_->Close());
}

Status OutcomeOf(const Destinations& destinations) {
  bool all_closed = true;
  for (const auto& destination : destinations) {
    if (ErrnoOf(destination->status()) == EPIPE) continue;
    RETURN_IF_ERROR(destination->status());
    all_closed = false;
  }
  return all_closed ? destinations.front()->status() : OkStatus();
}

std::vector<Option> OutputOptions(const Formats& formats) {
  return {{"format", 0, "FORMAT", fmt::format("one of {}", fmt::join(FormatNames(formats), ", "))},
          {"output", 'o', "FILE", "write there, in the format of its extension; may be repeated"}};
}

bool WritesFormat(const Arguments& arguments, Format format) {
  return std::ranges::any_of(OutputPaths(arguments), [&](const std::string& path) {
    return FormatOfPath(path, arguments).value_or(Format::kUnknown) == format;
  });
}

Status WriteResult(const Arguments& arguments, const Formats& formats, const WriteInFormat& write,
                   Readers readers) {
  ASSIGN_OR_RETURN(const Destinations destinations, Destination::OpenAll(arguments));
  for (const auto& destination : destinations) {
    if (std::ranges::find(formats, destination->format()) == formats.end()) {
      return Invalid("this cannot be written as {}, only as {}",
                     NameAsGiven(destination->format(), arguments),
                     fmt::join(FormatNames(formats), ", "));
    }
  }
  for (const auto& destination : destinations) RETURN_IF_ERROR(destination->Begin(readers));
  for (const auto& destination : destinations) {
    write(destination->format(), destination->out());
    destination->Keep();
    destination->Close();
  }
  return OutcomeOf(destinations);
}

}  // namespace tracerd::inline reports
