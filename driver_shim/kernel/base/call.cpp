#include "driver_shim/kernel/base/call.h"

#include <sys/mman.h>

#include <array>
#include <cstring>

namespace hblsim::kernel {

std::string errno_name(int error) {
  const char* name = strerrorname_np(error);
  return name != nullptr ? name : fmt::format("errno {}", error);
}

int Call::serve(Machine& machine, Process& caller, std::string_view device, Syscall syscall,
                const std::function<void(Call&)>& body) {
  constexpr std::array<std::string_view, 4> kNames{"open", "ioctl", "mmap", "write"};
  Call call(machine, caller, device, kNames.at(static_cast<unsigned>(syscall)));
  Refusal outcome{};
  try {
    body(call);
  } catch (Refusal& refusal) {
    outcome = std::move(refusal);
  }

  if (machine.log.enabled(Topic::kIoctl)) {
    const std::string result = outcome.error != 0  ? errno_name(outcome.error)
                               : call.out_.empty() ? "0"
                                                   : "0 {" + call.out_ + "}";
    machine.log.print(Topic::kIoctl, "{}: {} {}({}) = {}", caller.name(), device, call.verb_,
                      call.in_, result);
  }
  if (!outcome.reason.empty()) {
    machine.log.print(Topic::kRefusal, "{}: {} {}: {}: {}", caller.name(), device, call.verb_,
                      errno_name(outcome.error), outcome.reason);
  }
  const std::vector<std::string> unmapped = machine.resources.take_recent_unmaps(caller);
  if (outcome.error != 0 && call.verb_.starts_with("destroy_") && !unmapped.empty()) {
    call.warn("unmapped before destroy",
              "the object stays, but {} is already unmapped; unmap only after the kernel agrees",
              unmapped.back());
  }
  return outcome.error;
}

void Call::begin(std::string_view verb) {
  verb_ = verb;
  ++machine_.calls.ioctls;
  inject_faults("ioctl");
}

void Call::begin_mmap() {
  ++machine_.calls.mmaps;
  inject_faults("mmap");
}

void Call::inject_faults(std::string_view syscall) {
  CallFault* injected = nullptr;
  for (CallFault& fault : machine_.calls.faults) {
    if (fault.target != syscall && fault.target != verb_) continue;
    ++fault.seen;
    if (injected == nullptr && fault.nth.value_or(fault.seen) == fault.seen) injected = &fault;
  }
  if (injected == nullptr) return;
  ++injected->injections;
  if (releases()) machine_.resources.ignore_object_leaks();
  const std::string site = caller_.call_site();
  refuse(injected->error, "injected by --fault {}{}{}", injected->spec, site.empty() ? "" : " at ",
         site);
}

bool Call::releases() const {
  return verb_.starts_with("destroy_") || verb_.starts_with("dealloc_") ||
         verb_ == "detach_mcast" || verb_ == "dereg_mr" || verb_ == "close_xrcd" ||
         verb_ == "memory_free" || verb_ == "memory_unmap";
}

void Call::append(std::string& list, std::string_view text) {
  if (!list.empty()) list += ", ";
  list += text;
}

std::string Call::about(std::string_view text) const {
  const std::string site = caller_.call_site();
  return fmt::format("{}: {} {}{}{}: {}", caller_.name(), device_, verb_,
                     site.empty() ? "" : " at ", site, text);
}

void Call::copy_in(std::string_view field, std::uint64_t address,
                   std::span<std::uint8_t> into) const {
  if (!into.empty() && !caller_.read(address, into)) {
    refuse(EFAULT, "{} is {:#x}, but must point to {} readable bytes", field, address, into.size());
  }
}

void Call::copy_out(std::string_view field, std::uint64_t address,
                    std::span<const std::uint8_t> from) const {
  if (!from.empty() && !caller_.write(address, from)) {
    refuse(EFAULT, "{} is {:#x}, but must point to {} writable bytes", field, address, from.size());
  }
}

int Call::install(std::shared_ptr<File> file) const {
  const int fd = caller_.install(std::move(file));
  if (fd < 0) refuse(-fd, "the process cannot take another descriptor; close some");
  return fd;
}

int BasicFile::ioctl(Process& caller, std::uint32_t request, std::uint64_t argument) {
  return Call::serve(machine_, caller, name_, Syscall::kIoctl,
                     [&](Call& call) { serve_ioctl(call, request, argument); });
}

int BasicFile::mmap(Process& caller, std::uint64_t offset, std::uint64_t bytes, int flags,
                    Mapping& result) {
  return Call::serve(machine_, caller, name_, Syscall::kMmap, [&](Call& call) {
    call.in("offset={:#x}, length={}", offset, bytes);
    call.begin_mmap();
    if (bytes == 0 || bytes > std::uint64_t{1} << 47) {
      refuse(bytes == 0 ? EINVAL : ENOMEM, "length is {}; give the size in the object's reply",
             bytes);
    }
    if ((flags & MAP_SHARED) == 0) refuse(EINVAL, "flags {:#x} must include MAP_SHARED", flags);
    MmapResult served = serve_mmap(call, offset, bytes);
    call.out("{}", served.mappable->what);
    result = served.mapping;
    machine_.resources.begin_mmap(caller, std::move(served.mappable), bytes);
  });
}

void BasicFile::release(std::function<void()> done) {
  machine_.log.print(Topic::kIoctl, "{} close({}) = 0", name_, path_);
  close(done);
}

void BasicFile::serve_ioctl(Call& call, std::uint32_t request, std::uint64_t /*argument*/) {
  call.in("request={:#x}", request);
  answer_with(ENOTTY);
}

MmapResult BasicFile::serve_mmap(Call& /*call*/, std::uint64_t /*offset*/,
                                 std::uint64_t /*bytes*/) {
  refuse(ENODEV, "{} cannot be mapped; map a uverbs or compute descriptor", path_);
}

}  // namespace hblsim::kernel
