#include "client/reports/attachments/attachment_formats.h"

#include "lib/formats/csv.h"
#include "lib/formats/json.h"
#include "lib/formats/text_table.h"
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

void WriteList(JsonWriter& json, std::string_view key, const std::vector<std::string>& items) {
  if (items.empty()) return;
  json.Key(key).BeginArray();
  for (const std::string& item : items) json.String(item);
  json.EndArray();
}

}  // namespace

void WriteAttachmentsText(std::span<const AttachmentLine> lines, Output& out) {
  if (lines.empty()) return out.Append("No BPF attachments or programs were found.\n");
  constexpr auto kRight = TextTable::kRight;
  std::vector<TextTable::Column> columns = {{"PROG", kRight}, {"NAME"},       {"KIND"}, {"TARGET"},
                                            {"PID", kRight},  {"FD", kRight}, {"COMM"}, {"TYPE"},
                                            {"UID", kRight},  {"LOADED"},     {"TAG"},  {"CGROUP"},
                                            {"NOTES"}};
  const bool has_host = !lines.front().stream->host.empty();
  if (has_host) columns.insert(columns.begin(), {"HOST"});
  TextTable table(std::move(columns));
  for (const AttachmentLine& line : lines) {
    const Attachment& attachment = line.attachment;
    const BpfProgram& program = attachment.program;
    const HeldFd owner = attachment.holders.empty() ? HeldFd() : attachment.holders.front();
    const auto number_if = [](bool known, uint32_t value) {
      return known ? std::to_string(value) : "";
    };
    std::vector<std::string> cells = {number_if(program.id != 0, program.id),
                                      program.name,
                                      attachment.point.kind,
                                      TargetText(attachment),
                                      number_if(owner.pid != 0, owner.pid),
                                      number_if(owner.pid != 0, owner.fd),
                                      attachment.comm,
                                      program.type,
                                      number_if(program.id != 0, program.uid),
                                      program.id != 0 ? UtcTime(program.loaded_ns) : "",
                                      program.tag,
                                      attachment.cgroup};
    std::replace(cells.begin(), cells.end(), std::string(), std::string("-"));
    cells.push_back(Remarks(attachment));
    if (has_host) cells.insert(cells.begin(), line.stream->host);
    table.AddRow(std::move(cells));
  }
  table.Write(out);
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

void WriteAttachmentJson(const AttachmentLine& line, Output& out) {
  const Attachment& attachment = line.attachment;
  const AttachPoint& point = attachment.point;
  const BpfProgram& program = attachment.program;
  JsonWriter json(out);
  const auto text_if_any = [&](std::string_view key, std::string_view text) {
    if (!text.empty()) json.Key(key).String(text);
  };
  json.BeginLine("attachment", *line.stream);
  if (!attachment.change.empty()) json.Key("time_ns").Number(line.time_ns);
  text_if_any("change", attachment.change);
  json.Key("kind").String(point.kind).Key("prog_id").NumberIf(program.id != 0, program.id);
  if (attachment.holders.empty()) {
    json.Key("pid").Null().Key("fd").Null();
  } else {
    json.Key("pid").Number(attachment.holders[0].pid).Key("fd").Number(attachment.holders[0].fd);
  }
  json.Key("target");
  point.target.empty() ? json.Null() : json.String(point.target);
  if (IsSingleUprobe(point) || IsSingleKprobe(point)) json.Key("offset").Number(point.offset);
  if (point.address != 0) json.Key("address").Address(point.address);
  if (attachment.sites != 0) {
    json.Key("sites").Number(attachment.sites);
    WriteList(json, "functions", attachment.functions);
  } else {
    text_if_any("function", Joined(attachment.functions));
  }
  text_if_any("hook", attachment.hook);
  text_if_any("via", attachment.via);
  if (attachment.link_id != 0) json.Key("link_id").Number(attachment.link_id);
  if (program.id != 0) {
    json.Key("prog_name").String(program.name).Key("prog_type").String(program.type);
    json.Key("prog_tag").String(program.tag).Key("prog_uid").Number(program.uid);
    json.Key("prog_loaded_ns").Number(program.loaded_ns);
  }
  if (!attachment.holders.empty()) {
    json.Key("comm").String(attachment.comm).Key("cgroup").String(attachment.cgroup);
    json.Key("holders").BeginArray();
    for (const HeldFd& held : attachment.holders) {
      json.BeginObject().Key("pid").Number(held.pid).Key("fd").Number(held.fd).EndObject();
    }
    json.EndArray();
  }
  WriteList(json, "pins", attachment.pins);
  WriteList(json, "unavailable", attachment.unavailable);
  json.EndLine();
}

void WriteAttachmentCsvHeader(Output& out) {
  CsvWriter(out)
      .Texts({"time_ns",   "host",      "change",   "kind",     "target",         "offset",
              "address",   "function",  "hook",     "via",      "link_id",        "prog_id",
              "prog_name", "prog_type", "prog_tag", "prog_uid", "prog_loaded_ns", "pid",
              "fd",        "comm",      "cgroup",   "pins",     "unavailable"})
      .EndRow();
}

void WriteAttachmentCsv(const AttachmentLine& line, Output& out) {
  const Attachment& attachment = line.attachment;
  const AttachPoint& point = attachment.point;
  const BpfProgram& program = attachment.program;
  const HeldFd owner = attachment.holders.empty() ? HeldFd() : attachment.holders.front();
  CsvWriter csv(out);
  csv.Number(line.time_ns).Texts({line.stream->host, attachment.change, point.kind, point.target});
  csv.Number(point.offset);
  point.address != 0 ? csv.Address(point.address) : csv.Empty();
  csv.Texts({Joined(attachment.functions), attachment.hook, attachment.via});
  csv.NumberIf(attachment.link_id != 0, attachment.link_id);
  csv.NumberIf(program.id != 0, program.id);
  csv.Texts({program.name, program.type, program.tag});
  csv.NumberIf(program.id != 0, program.uid);
  csv.NumberIf(program.id != 0, program.loaded_ns);
  csv.NumberIf(owner.pid != 0, owner.pid);
  csv.NumberIf(owner.pid != 0, owner.fd);
  csv.Texts({attachment.comm, attachment.cgroup, Joined(attachment.pins),
             Joined(attachment.unavailable)});
  csv.EndRow();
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
