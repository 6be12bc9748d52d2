#include "lib/perfdata/recorded_code.h"

#include "lib/perfdata/notes.h"

namespace tracerd::inline perfdata {
namespace {

constexpr size_t kMaxFilesNoted = 10;

void SetName(BatchBuilder& builder, const AddressName& name, v1::Frame& frame) {
  if (name.locations.empty()) frame.set_unnamed(v1::Frame::NO_SYMBOL);
  frame.set_function_offset(name.function_offset);
  for (const auto& [function, raw_name, file, line] : name.locations) {
    v1::Location& added = *frame.add_locations();
    added.set_line(line);
    added.set_file(builder.String(file));
    added.set_function(builder.String(function));
    added.set_raw_name(builder.String(raw_name));
  }
}

}  // namespace

RecordedCode::Image& RecordedCode::ImageOf(BatchBuilder& builder, const FileIdentity& file) {
  const auto [entry, is_new] = files_.try_emplace(&file);
  Image& image = entry->second;
  if (!is_new) return image;
  FileIdentity identity = file;
  if (identity.build_id.empty()) identity.build_id = run_.BuildIdOf(file.path);
  const StatusOr<Binary*> binary = code_.FindBinary(run_, identity);
  image.binary = binary.value_or(nullptr);
  image.module.set_path(file.path);
  image.module.set_kind(file.path.starts_with('[') ? v1::Module::VDSO : v1::Module::FILE);
  image.module.set_build_id(binary.ok() ? std::string(image.binary->elf().build_id())
                                        : identity.build_id);
  if (!binary.ok() && ++missing_files_ <= kMaxFilesNoted) {
    builder.AddNote(kNoNamesNote, fmt::format("no names for {}: {}", Printable(file.path),
                                              Printable(MessageOf(binary.status()))));
  } else if (!binary.ok() && missing_files_ == kMaxFilesNoted + 1) {
    builder.AddNote(kNoNamesNote, "no names for further files");
  }
  return image;
}

RecordedCode::Image& RecordedCode::GeneratedCodeOf(uint32_t pid) {
  const auto [entry, is_new] = generated_.try_emplace(pid);
  Image& image = entry->second;
  if (!is_new) return image;
  image.jit_map = code_.FindJitMap(run_, pid);
  image.module.set_kind(v1::Module::JIT);
  image.module.set_path(image.jit_map ? fmt::format("/tmp/perf-{}.map", pid) : "[anon]");
  image.module.set_text_start(generated_.size());
  return image;
}

RecordedCode::Place RecordedCode::Locate(BatchBuilder& builder, uint32_t pid, uint64_t address) {
  const RecordedMapping* mapping = FindMapping(tasks_.MappingsOf(pid), address);
  if (mapping == nullptr) return {.offset = address};
  if (mapping->file == nullptr) return {&GeneratedCodeOf(pid), address};
  if (last_file_.first != mapping->file) {
    last_file_ = {mapping->file, &ImageOf(builder, *mapping->file)};
  }
  Image& image = *last_file_.second;
  const uint64_t start_offset = image.module.kind() == v1::Module::VDSO ? 0 : mapping->file_offset;
  Place place{&image, address - mapping->start + start_offset};
  if (image.binary == nullptr) return place;
  auto site = image.sites.find(place.offset);
  if (site == image.sites.end()) {
    Binary& binary = *image.binary;
    const std::optional<uint64_t> in_file = binary.elf().layout().AddressOf(place.offset);
    if (!in_file) return place;
    const uint64_t frame = binary.FrameAddressFor(*in_file);
    site = image.sites
               .emplace(place.offset, KnownSite{.code = binary.SiteAt(frame),
                                                .elf_address = *in_file,
                                                .name = binary.Name(frame)})
               .first;
  }
  place.site = &site->second;
  return place;
}

uint32_t RecordedCode::AddFrame(BatchBuilder& builder, const Place& place) {
  const std::pair<const BatchBuilder*, uint64_t> now(&builder, builder.segment());
  if (place.site != nullptr && place.site->frame_holds_for == now) return place.site->frame;
  const Image* image = place.image;
  const uint32_t id =
      builder.Frame(reinterpret_cast<uintptr_t>(image), place.offset, [&](v1::Frame& frame) {
        frame.set_address(place.site != nullptr ? place.site->elf_address : place.offset);
        if (image == nullptr) return frame.set_unnamed(v1::Frame::NO_MAPPING);
        frame.set_module(builder.Module(image->module));
        if (place.site != nullptr) return SetName(builder, place.site->name, frame);
        if (image->module.kind() == v1::Module::JIT) {
          return SetName(
              builder, image->jit_map ? image->jit_map->Name(place.offset) : AddressName(), frame);
        }
        frame.set_address_is_file_offset(true);
        frame.set_unnamed(v1::Frame::UNREADABLE_FILE);
      });
  if (place.site != nullptr) {
    place.site->frame_holds_for = now;
    place.site->frame = id;
  }
  return id;
}

}  // namespace tracerd::inline perfdata
