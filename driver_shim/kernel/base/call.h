// One system call, from its arrival to its line in the trace.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "driver_shim/kernel/base/card_link.h"
#include "driver_shim/kernel/base/machine.h"
#include "driver_shim/kernel/base/refusal.h"

namespace hblsim::kernel {

enum class Syscall : std::uint8_t { kOpen, kIoctl, kMmap, kWrite };

class Call {
 public:
  // Runs `body`, traces it, explains a refusal, and returns 0 or the errno.
  static int serve(Machine& machine, Process& caller, std::string_view device, Syscall syscall,
                   const std::function<void(Call&)>& body);

  Process& caller() const { return caller_; }

  Origin origin() const { return machine_.resources.origin(caller_, caller_.call_stack()); }

  // Names an ioctl, once it is decoded that far. This is where a fault is injected.
  void begin(std::string_view verb);
  // The same for an mmap.
  void begin_mmap();

  // Fields of the request, and of its reply, as "name=value" between commas.
  template <class... Args>
  void in(fmt::format_string<Args...> format, Args&&... args) {
    append(in_, fmt::format(format, std::forward<Args>(args)...));
  }
  template <class... Args>
  void out(fmt::format_string<Args...> format, Args&&... args) {
    append(out_, fmt::format(format, std::forward<Args>(args)...));
  }

  // A warning about this call, which names it and its place in the program.
  template <class... Args>
  void warn(std::string_view kind, fmt::format_string<Args...> format, Args&&... args) {
    machine_.log.warn(kind, about(fmt::format(format, std::forward<Args>(args)...)));
  }
  template <class... Args>
  void note(std::string_view kind, fmt::format_string<Args...> format, Args&&... args) {
    machine_.log.note(kind, about(fmt::format(format, std::forward<Args>(args)...)));
  }

  // These refuse with EFAULT, naming `field`.
  void copy_in(std::string_view field, std::uint64_t address, std::span<std::uint8_t> into) const;
  void copy_out(std::string_view field, std::uint64_t address,
                std::span<const std::uint8_t> from) const;

  // Gives the caller a descriptor for `file`, or refuses.
  int install(std::shared_ptr<File> file) const;

 private:
  Call(Machine& machine, Process& caller, std::string_view device, std::string_view verb)
      : machine_(machine), caller_(caller), device_(device), verb_(verb) {}

  void inject_faults(std::string_view syscall);
  bool releases() const;
  static void append(std::string& list, std::string_view text);
  std::string about(std::string_view text) const;

  Machine& machine_;
  Process& caller_;
  std::string_view device_;
  std::string_view verb_;
  std::string in_;
  std::string out_;
};

// "EINVAL" for EINVAL.
std::string errno_name(int error);

// What a file gives an mmap.
struct MmapResult {
  Mapping mapping;
  std::shared_ptr<const Mappable> mappable;
};

// A file that refuses whatever its class does not serve.
class BasicFile : public File {
 public:
  // `path` is what readlink shows, and `name` what messages say.
  BasicFile(Machine& machine, std::string path, std::string name)
      : machine_(machine), path_(std::move(path)), name_(std::move(name)) {}

  std::string path() const final { return path_; }
  int ioctl(Process& caller, std::uint32_t request, std::uint64_t argument) final;
  int mmap(Process& caller, std::uint64_t offset, std::uint64_t bytes, int flags,
           Mapping& result) final;
  void release(std::function<void()> done) final;
  int read(Process& /*caller*/, std::uint64_t /*address*/, std::uint64_t /*bytes*/,
           std::uint64_t& /*bytes_read*/) override {
    return EINVAL;
  }
  bool readable() const override { return false; }

 protected:
  virtual void serve_ioctl(Call& call, std::uint32_t request, std::uint64_t argument);
  virtual MmapResult serve_mmap(Call& call, std::uint64_t offset, std::uint64_t bytes);
  virtual void close(const std::function<void()>& done) { done(); }

  Machine& machine() const { return machine_; }

 private:
  Machine& machine_;
  std::string path_;
  std::string name_;
};

}  // namespace hblsim::kernel
