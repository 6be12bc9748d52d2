#include "client/reports/attachments/attachment_formats.h"

#include "lib/formats/utc_time.h"

namespace tracerd::inline reports::inline attachments {
namespace {

std::string Joined(const std::vector<std::string>& items, std::string_view separator = " ") {
  return fmt::format("{}", fmt::join(items, separator));
}

bool IsSingleUprobe(const AttachPoint& point) {
  return point.kind == "uprobe" || point.kind == "uretprobe";
}
bool IsSingleKprobe(const AttachPoint& point) {
  return point.kind == "kprobe" || point.kind == "kretprobe";
}

std::string TargetText(const Attachment& attachment) {
  constexpr size_t kMaxFunctions = 3;
  const AttachPoint& point = attachment.point;
  if (point.kind == kUnattached) return "(no attachment found)";

  std::vector<std::string> functions = attachment.functions;
  functions.resize(std::min(functions.size(), kMaxFunctions));
  std::string text = Joined(functions, ",");
  const bool in_file = point.kind.starts_with("uprobe") || point.kind.starts_with("uretprobe");
  if (in_file && !text.empty()) text = point.target + ":" + text;
  if (text.empty()) text = point.target;
  if (attachment.sites > functions.size()) text += fmt::format(" ({} sites)", attachment.sites);
  if (IsSingleUprobe(point) && !functions.empty()) {
    text += fmt::format(" (offset {:#x})", point.offset);
  } else if (point.offset != 0) {
    text += fmt::format("+{:#x}", point.offset);
  }
  if (point.address != 0) text += fmt::format(" (at {:#x})", point.address);
  if (!attachment.hook.empty()) text += " " + attachment.hook;
  return text.empty() ? "(unavailable)" : std::string(Trim(text));
}

std::string Remarks(const Attachment& attachment) {
  std::vector<std::string> remarks;
  if (attachment.link_id != 0) remarks.push_back(fmt::format("link {}", attachment.link_id));
  if (!attachment.pins.empty()) remarks.push_back("pinned at " + Joined(attachment.pins));
  std::set<uint32_t> pids;
  for (const HeldFd& held : attachment.holders) pids.insert(held.pid);
  if (pids.size() > 1) remarks.push_back(fmt::format("held by {} processes", pids.size()));
  if (!attachment.unavailable.empty()) {
    remarks.push_back("unavailable: " + Joined(attachment.unavailable, ", "));
  }
  return Joined(remarks, "; ");
}

// An array in JSON, and words elsewhere.
auto ListCell(const std::vector<std::string>& items) {
  const auto write = [&items](JsonWriter& json) {
    json.BeginArray();
    for (const std::string& item : items) json.String(item);
    json.EndArray();
  };
  return OnlyIf{!items.empty(), Nested{write, Joined(items)}};
}

// An OnlyIf that text shows as "-" if it is absent or empty.
template <typename Value>
ShownAs<OnlyIf<Value>> OrDash(bool present, const Value& value) {
  const std::string text = present ? fmt::to_string(value) : "";
  return {{present, value}, text.empty() ? "-" : text};
}

}  // namespace

ResultShape AttachmentShape() {
  using enum Style;
  return {.type = "attachment",
          .columns = {CsvOnly("time_ns"),
                      "host",
                      JsonOnly("time_ns"),
                      "change",
                      "kind",
                      JsonOnly("prog_id"),
                      JsonOnly("pid"),
                      JsonOnly("fd"),
                      "target",
                      JsonOnly("offset"),
                      CsvOnly("offset"),
                      "address",
                      JsonOnly("sites"),
                      JsonOnly("functions"),
                      "function",
                      "hook",
                      "via",
                      "link_id",
                      CsvOnly("prog_id"),
                      "prog_name",
                      "prog_type",
                      "prog_tag",
                      "prog_uid",
                      "prog_loaded_ns",
                      CsvOnly("pid"),
                      CsvOnly("fd"),
                      "comm",
                      "cgroup",
                      JsonOnly("holders"),
                      "pins",
                      "unavailable",
                      TextOnly("notes")},
          .table = {Optional("host", "HOST"),
                    {"prog_id", "PROG", kRight},
                    {"prog_name", "NAME"},
                    {"kind", "KIND"},
                    {"target", "TARGET"},
                    {"pid", "PID", kRight},
                    {"fd", "FD", kRight},
                    {"comm", "COMM"},
                    {"prog_type", "TYPE"},
                    {"prog_uid", "UID", kRight},
                    {"prog_loaded_ns", "LOADED"},
                    {"prog_tag", "TAG"},
                    {"cgroup", "CGROUP"},
                    {"notes", "NOTES"}}};
}

void AddAttachmentRow(const AttachmentLine& line, ResultWriter& result) {
  const Attachment& attachment = line.attachment;
  const AttachPoint& point = attachment.point;
  const BpfProgram& program = attachment.program;
  const bool has_program = program.id != 0;
  const bool is_held = !attachment.holders.empty();
  const HeldFd owner = is_held ? attachment.holders.front() : HeldFd();
  const bool has_sites = attachment.sites != 0;
  const auto write_holders = [&](JsonWriter& json) {
    json.BeginArray();
    for (const HeldFd& held : attachment.holders)
      json.BeginObject().Key("pid").Number(held.pid).Key("fd").Number(held.fd).EndObject();
    json.EndArray();
  };
  result.Put(line.time_ns, NonEmpty(line.stream->host),
             OnlyIf{!attachment.change.empty(), line.time_ns}, NonEmpty(attachment.change),
             OrDash(true, point.kind), NullUnless(has_program, program.id),
             NullUnless(is_held, owner.pid), NullUnless(is_held, owner.fd));
  result.Put(ShownAs{NullUnless(!point.target.empty(), point.target), TargetText(attachment)},
             OnlyIf{IsSingleUprobe(point) || IsSingleKprobe(point), point.offset}, point.offset,
             OnlyIf{point.address != 0, AddressCell{point.address}});
  result.Put(OnlyIf{has_sites, attachment.sites}, OnlyIf{has_sites, ListCell(attachment.functions)},
             OnlyIf{!has_sites || result.is_csv(), NonEmpty(Joined(attachment.functions))},
             NonEmpty(attachment.hook), NonEmpty(attachment.via),
             OnlyIf{attachment.link_id != 0, attachment.link_id});
  result.Put(OrDash(has_program, program.id), OrDash(has_program, program.name),
             OrDash(has_program, program.type), OrDash(has_program, program.tag),
             OrDash(has_program, program.uid),
             ShownAs{OnlyIf{has_program, program.loaded_ns},
                     has_program ? UtcTime(program.loaded_ns) : "-"});
  result.Row(OrDash(owner.pid != 0, owner.pid), OrDash(owner.pid != 0, owner.fd),
             OrDash(is_held, attachment.comm), OrDash(is_held, attachment.cgroup),
             OnlyIf{is_held, Nested{write_holders}}, ListCell(attachment.pins),
             ListCell(attachment.unavailable), Remarks(attachment));
}

void WriteAttachmentChangeText(const AttachmentLine& line, Output& out) {
  const Attachment& attachment = line.attachment;
  std::vector<std::string> parts = {UtcTime(line.time_ns + line.stream->header.wall_offset_ns()),
                                    line.stream->host,
                                    attachment.change,
                                    fmt::format("prog {}", attachment.program.id),
                                    attachment.program.name,
                                    attachment.point.kind,
                                    TargetText(attachment)};
  if (!attachment.holders.empty()) {
    const HeldFd owner = attachment.holders.front();
    parts.push_back(fmt::format("pid {} ({}) fd {}", owner.pid, attachment.comm, owner.fd));
  }
  parts.push_back(Remarks(attachment));
  std::erase(parts, "");
  out.Print("{}\n", Printable(Joined(parts, "  ")));
}

void WriteBpftoolText(std::span<const AttachmentLine> fds, Output& out) {
  for (const AttachmentLine& line : fds) {
    const Attachment& fd = line.attachment;
    if (fd.holders.empty()) continue;
    const std::string target = Printable(fd.point.target);
    out.Print("pid {}  fd {}: prog_id {}  {}  ", fd.holders[0].pid, fd.holders[0].fd, fd.program.id,
              Printable(fd.point.kind));
    if (IsSingleUprobe(fd.point)) {
      out.Print("filename {}  offset {}\n", target, fd.point.offset);
    } else if (!IsSingleKprobe(fd.point)) {
      out.Print("{}\n", target);
    } else if (target.empty()) {
      out.Print("addr {}\n", fd.point.address);
    } else {
      out.Print("func {}  offset {}\n", target, fd.point.offset);
    }
  }
}

void WriteBpftoolJson(std::span<const AttachmentLine> fds, Output& out) {
  JsonWriter json(out);
  json.BeginArray();
  for (const AttachmentLine& line : fds) {
    const Attachment& fd = line.attachment;
    if (fd.holders.empty()) continue;
    json.BeginObject().Key("pid").Number(fd.holders[0].pid).Key("fd").Number(fd.holders[0].fd);
    json.Key("prog_id").Number(fd.program.id).Key("fd_type").String(fd.point.kind);
    if (IsSingleUprobe(fd.point)) {
      json.Key("filename").String(fd.point.target).Key("offset").Number(fd.point.offset);
    } else if (!IsSingleKprobe(fd.point)) {
      json.Key("tracepoint").String(fd.point.target);
    } else if (fd.point.target.empty()) {
      json.Key("addr").Number(fd.point.address);
    } else {
      json.Key("func").String(fd.point.target).Key("offset").Number(fd.point.offset);
    }
    json.EndObject();
  }
  json.EndArray();
  out.Append('\n');
}

}  // namespace tracerd::inline reports::inline attachments
