#include "driver_shim/kernel/file_tree.h"

#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

namespace hblsim::kernel {
namespace {

namespace fs = std::filesystem;
using file_tree::Node;

constexpr std::size_t kGrowthBytes = 2 << 20;

void check(bool done) {
  if (!done) throw std::system_error(errno, std::generic_category(), "cannot make the fake sysfs");
}

}  // namespace

FileTree::FileTree(const fs::path& stand_ins)
    : stand_ins_(stand_ins / "sys"), fd_(memfd_create("hblsim-files", MFD_CLOEXEC)) {
  check(fd_ >= 0 && fchmod(fd_, S_IRUSR | S_IWUSR) == 0);
  fs::create_directories(stand_ins_);
  add(0, "", S_IFDIR | 0755, "", Role::kShared);
}

FileTree::~FileTree() {
  munmap(table_, capacity_bytes_);
  close(fd_);
}

void FileTree::grow() {
  const std::size_t bytes = capacity_bytes_ + kGrowthBytes;
  check(ftruncate(fd_, static_cast<off_t>(bytes)) == 0);
  void* const mapped = table_ == nullptr
                           ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd_, 0)
                           : mremap(table_, capacity_bytes_, bytes, MREMAP_MAYMOVE);
  check(mapped != MAP_FAILED);
  table_ = static_cast<char*>(mapped);
  capacity_bytes_ = bytes;
}

FileTree::Id FileTree::add(Id parent, std::string_view name, mode_t mode, std::string_view text,
                           Role role) {
  const std::size_t room = role >= Role::kChanging ? file_tree::kChangingBytes : text.size();
  const std::size_t bytes = sizeof(Node) + name.size() + room;
  while (used_bytes_ + bytes > capacity_bytes_) grow();
  const Id id = used_bytes_;
  used_bytes_ += static_cast<Id>((bytes + alignof(Node) - 1) / alignof(Node) * alignof(Node));

  const auto distance = static_cast<std::int32_t>(id - parent);
  new (table_ + id) Node{.to_parent = -distance,
                         .mode = static_cast<std::uint16_t>(mode),
                         .text_bytes = static_cast<std::uint16_t>(text.size()),
                         .name_bytes = static_cast<std::uint8_t>(name.size()),
                         .role = role};
  std::ranges::copy(text, std::ranges::copy(name, table_ + id + sizeof(Node)).out);

  Node& folder = node(parent);
  if (folder.to_first_child == 0) {
    folder.to_first_child = distance;
  } else {
    node(parent + folder.to_last_child).to_next = distance - folder.to_last_child;
  }
  folder.to_last_child = distance;
  return id;
}

void FileTree::set(Id file, std::string_view line) {
  Node& changed = node(file);
  char* const text = table_ + file + sizeof(Node) + changed.name_bytes;
  ++changed.edits;
  const std::size_t bytes = line.copy(text, file_tree::kChangingBytes - 1);
  text[bytes] = '\n';
  changed.text_bytes = static_cast<std::uint16_t>(bytes + 1);
  ++changed.edits;
}

FileTree::Folder FileTree::Folder::folder(std::string_view name, Role role) const {
  return {*tree_, tree_->add(id_, name, S_IFDIR | 0755, "", role)};
}

FileTree::Folder FileTree::Folder::shared(const fs::path& path) const {
  Folder last = *this;
  for (const fs::path& name : path) {
    const auto* found = reinterpret_cast<const char*>(tree_->node(last.id_).child(name.native()));
    last = found != nullptr ? Folder(*tree_, static_cast<Id>(found - tree_->table_))
                            : last.folder(name.native(), Role::kShared);
  }
  return last;
}

FileTree::Id FileTree::Folder::file(std::string_view name, std::string_view line, mode_t rights,
                                    Role role) const {
  return tree_->add(id_, name, S_IFREG | rights, std::string(line) + '\n', role);
}

void FileTree::Folder::binary_file(std::string_view name, std::string_view bytes, mode_t rights,
                                   Role role) const {
  tree_->add(id_, name, S_IFREG | rights, bytes, role);
}

void FileTree::Folder::failing_file(std::string_view name, int read_error, mode_t rights) const {
  tree_->node(tree_->add(id_, name, S_IFREG | rights, "")).read_error =
      static_cast<std::uint8_t>(read_error);
}

// As in sysfs, it is relative, and always ends in the target's name.
void FileTree::Folder::link(std::string_view name, Folder target) const {
  const fs::path way = fs::path(target.path()).parent_path().lexically_relative(path());
  tree_->add(id_, name, S_IFLNK | 0777, (way / target.name()).native());
}

void FileTree::Folder::device(std::string_view name, dev_t number) const {
  tree_->add(id_, name, S_IFCHR | 0666, {reinterpret_cast<const char*>(&number), sizeof number});
}

std::string FileTree::Folder::path() const {
  std::string text(tree_->node(id_).path(nullptr, 0), '\0');
  tree_->node(id_).path(text.data(), text.size());
  return text;
}

}  // namespace hblsim::kernel
