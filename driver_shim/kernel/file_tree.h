// Writes the table of the fake /sys and /dev.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "driver_shim/file_tree/node.h"

namespace hblsim::kernel {

// Entries are listed in the order in which they were added. All must be added before a program
// starts. Throws std::system_error if memory runs out.
class FileTree {
 public:
  using Role = file_tree::Role;
  using Id = std::uint32_t;  // a node's offset in the table

  class Folder {
   public:
    Folder folder(std::string_view name, Role role = Role::kPlain) const;
    // Finds or adds each folder of a relative path, as one that the real machine may have too.
    Folder shared(const std::filesystem::path& path) const;
    // A newline is added to `line`.
    Id file(std::string_view name, std::string_view line, mode_t rights = 0444,
            Role role = Role::kPlain) const;
    void binary_file(std::string_view name, std::string_view bytes, mode_t rights,
                     Role role = Role::kPlain) const;
    void failing_file(std::string_view name, int read_error, mode_t rights = 0444) const;
    void link(std::string_view name, Folder target) const;
    // A link with its target's own name.
    void link(Folder target) const { link(target.name(), target); }
    void device(std::string_view name, dev_t number) const;

    std::string name() const { return std::string(tree_->node(id_).name()); }
    std::string path() const;
    Id id() const { return id_; }

   private:
    friend FileTree;
    Folder(FileTree& tree, Id id) : tree_(&tree), id_(id) {}

    FileTree* tree_;
    Id id_;
  };

  // In `stand_ins`, an empty real folder, programs make a real file for each that they open.
  explicit FileTree(const std::filesystem::path& stand_ins);
  ~FileTree();
  FileTree(const FileTree&) = delete;
  FileTree& operator=(const FileTree&) = delete;

  Folder root() { return {*this, 0}; }
  // Only for a changing file or a counter.
  void set(Id file, std::string_view line);

  // Null if there is none. Links are not followed.
  const file_tree::Node* find(std::string_view path) const { return node(0).find(path); }
  const std::filesystem::path& stand_ins() const { return stand_ins_; }
  // A memfd.
  int fd() const { return fd_; }

 private:
  file_tree::Node& node(Id id) const { return *reinterpret_cast<file_tree::Node*>(table_ + id); }
  Id add(Id parent, std::string_view name, mode_t mode, std::string_view text,
         Role role = Role::kPlain);
  void grow();

  std::filesystem::path stand_ins_;
  int fd_;
  char* table_ = nullptr;
  std::size_t capacity_bytes_ = 0;
  Id used_bytes_ = 0;
};

}  // namespace hblsim::kernel
