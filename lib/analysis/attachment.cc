#include "lib/analysis/attachment.h"

#include "lib/stream/schema.h"

namespace tracerd::inline analysis {
namespace {

// Keeps a row far below the size of a message.
constexpr size_t kMaxListBytes = 64 * 1024;

// A NUL ends each item, since it is the one byte that no name holds.
std::string JoinList(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) {
    if (text.size() + item.size() >= kMaxListBytes) break;
    text.append(item).push_back('\0');
  }
  return text;
}

std::vector<std::string> SplitList(std::string_view text) {
  std::vector<std::string> items;
  for (const std::string_view item : Split(text, '\0')) {
    if (!item.empty()) items.emplace_back(item);
  }
  return items;
}

v1::Schema MakePointSchema(std::string_view type) {
  return MakeSchema(type, type,
                    {{"kind", v1::Field::STRING},
                     {"target", v1::Field::STRING},
                     {"offset"},
                     {"address", v1::Field::ADDRESS},
                     {"prog_id"},
                     {"pid"},
                     {"fd"}});
}

// Returns the cell after those of MakePointSchema.
uint64_t* AddPoint(BatchBuilder& builder, BatchBuilder::TableId table, uint64_t time_ns,
                   const Attachment& attachment) {
  const AttachPoint& point = attachment.point;
  const HeldFd owner = attachment.holders.empty() ? HeldFd() : attachment.holders.front();
  const uint64_t values[] = {time_ns,
                             builder.String(point.kind),
                             builder.String(point.target),
                             point.offset,
                             point.address,
                             attachment.program.id,
                             owner.pid,
                             owner.fd};
  return std::copy(std::begin(values), std::end(values), builder.AddRow(table));
}

}  // namespace

v1::Schema MakeAttachmentFdSchema() { return MakePointSchema(kAttachmentFdRow); }

void AddAttachmentFdRow(BatchBuilder& builder, BatchBuilder::TableId table, uint64_t time_ns,
                        const Attachment& attachment) {
  AddPoint(builder, table, time_ns, attachment);
}

v1::Schema MakeAttachmentSchema() {
  v1::Schema schema = MakePointSchema(kAttachmentRow);
  for (const char* name : {"link_id", "sites", "prog_uid", "prog_loaded_ns"})
    AddField(schema, {name});
  for (const char* name : {"change", "via", "hook", "prog_name", "prog_type", "prog_tag", "comm",
                           "cgroup", "functions", "holders", "pins", "unavailable"}) {
    AddField(schema, {name, v1::Field::STRING});
  }
  return schema;
}

void AddAttachmentRow(BatchBuilder& builder, BatchBuilder::TableId table, uint64_t time_ns,
                      const Attachment& attachment) {
  const BpfProgram& program = attachment.program;
  std::vector<std::string> holders;
  for (const HeldFd& held : attachment.holders) {
    holders.push_back(fmt::format("{}:{}", held.pid, held.fd));
  }
  uint64_t* cell = AddPoint(builder, table, time_ns, attachment);
  *cell++ = attachment.link_id;
  *cell++ = attachment.sites;
  *cell++ = program.uid;
  *cell++ = program.loaded_ns;
  for (const std::string& text :
       {attachment.change, attachment.via, attachment.hook, program.name, program.type, program.tag,
        attachment.comm, attachment.cgroup, JoinList(attachment.functions), JoinList(holders),
        JoinList(attachment.pins), JoinList(attachment.unavailable)}) {
    *cell++ = builder.String(text);
  }
}

Attachment ReadAttachmentRow(const Rows& rows, size_t row) {
  const auto number = [&](std::string_view name) {
    return rows.value(row, rows.schema.Field(name));
  };
  const auto id = [&](std::string_view name) { return static_cast<uint32_t>(number(name)); };
  const auto text = [&](std::string_view name) {
    return std::string(rows.segment.text(number(name)));
  };
  Attachment attachment{
      .change = text("change"),
      .point = {text("kind"), text("target"), number("offset"), number("address")},
      .via = text("via"),
      .hook = text("hook"),
      .sites = number("sites"),
      .functions = SplitList(text("functions")),
      .program = {id("prog_id"), text("prog_name"), text("prog_type"), text("prog_tag"),
                  id("prog_uid"), number("prog_loaded_ns")},
      .link_id = id("link_id"),
      .comm = text("comm"),
      .cgroup = text("cgroup"),
      .pins = SplitList(text("pins")),
      .unavailable = SplitList(text("unavailable"))};
  for (const std::string& holder : SplitList(text("holders"))) {
    const auto parts = Split(holder, ':');
    attachment.holders.push_back({ParseInteger<uint32_t>(parts.front()).value_or(0),
                                  ParseInteger<uint32_t>(parts.back()).value_or(0)});
  }
  if (attachment.holders.empty() && id("pid") != 0) attachment.holders = {{id("pid"), id("fd")}};
  return attachment;
}

}  // namespace tracerd::inline analysis
