#include "driver_shim/kernel/accel/compute_device.h"

#include <sys/ioctl.h>

#include <algorithm>

#include "driver_shim/kernel/accel/register_blocks.h"

namespace hblsim::kernel {
namespace {

namespace accel = formats::abi::accel;
namespace regs = formats::regs;

accel::Ioctl decode(std::uint32_t request, bool control) {
  const unsigned type = _IOC_TYPE(request);
  if (type == 0) {
    refuse(ENOTTY,
           "request {:#x} is only an index, so the program was built with the wrong "
           "habanalabs_accel.h; INFO is {:#x}",
           request, accel::drm_request(accel::Ioctl::kInfo));
  }
  // Libraries ask any descriptor whether it is a terminal.
  if (type != accel::kDrmType && type != accel::kLegacyType) answer_with(ENOTTY);
  const bool legacy = type == accel::kLegacyType;
  const unsigned index =
      _IOC_NR(request) - (legacy ? accel::kLegacyFirstNumber : accel::kDrmFirstNumber);
  if (control && index != 0) {
    refuse(ENOTTY, "request {:#x}: a control node serves only INFO; open the compute node",
           request);
  }
  if (index >= accel::kIoctlBytes.size()) {
    refuse(legacy ? ENOTTY : EINVAL, "request {:#x} is unknown; INFO is {:#x} and MEMORY {:#x}",
           request, accel::drm_request(accel::Ioctl::kInfo),
           accel::drm_request(accel::Ioctl::kMemory));
  }
  return static_cast<accel::Ioctl>(index);
}

// The request's own size counts: the argument is zero-extended, and copied back even on failure.
template <class Args, class Handler>
void with_argument(Call& call, std::uint32_t request, std::uint64_t argument, Handler handle) {
  std::vector<std::uint8_t> buffer(std::max<std::size_t>(_IOC_SIZE(request), sizeof(Args)));
  const std::span given(buffer.data(), _IOC_SIZE(request));
  call.copy_in("the argument", argument, given);
  Args args;
  std::memcpy(&args, buffer.data(), sizeof args);
  const auto copy_back = [&] {
    std::memcpy(buffer.data(), &args, sizeof args);
    call.copy_out("the argument", argument, given);
  };
  try {
    handle(args);
  } catch (const Refusal&) {
    copy_back();
    throw;
  }
  copy_back();
}

}  // namespace

class ComputeDevice::Node : public BasicFile {
 public:
  Node(ComputeDevice& owner, const std::string& path, bool is_control)
      : BasicFile(owner.board_.machine, path, path.substr(path.rfind('/') + 1)),
        device(owner),
        control(is_control) {}

  ComputeDevice& device;
  const bool control;

 private:
  void serve_ioctl(Call& call, std::uint32_t request, std::uint64_t argument) override {
    device.ioctl(call, request, argument, control);
  }
  MmapResult serve_mmap(Call& call, std::uint64_t offset, std::uint64_t bytes) override {
    return control ? BasicFile::serve_mmap(call, offset, bytes) : device.mmap(offset, bytes);
  }
  void close(const std::function<void()>& done) override {
    if (!control) {
      device.file_is_open_ = false;
      device.last_open_period_ = now() - device.opened_at_;
      device.release_context();
    }
    done();
  }
};

class ComputeDevice::DmaBuffer : public BasicFile {
 public:
  DmaBuffer(ComputeDevice& device, std::uint64_t address)
      : BasicFile(device.board_.machine, "/dmabuf:", "dma-buf"),
        device_(device),
        address_(address) {}

 private:
  void close(const std::function<void()>& done) override {
    device_.context_->end_export(address_);
    device_.release_context();
    done();
  }

  ComputeDevice& device_;
  std::uint64_t address_;
};

void ComputeDevice::boot() {
  board_.link.card().write(regs::kMmuSetup, {board_.machine.params.host_page_bytes});
}

std::shared_ptr<File> ComputeDevice::open_compute_node(const std::string& path) {
  if (context_) {
    refuse(EBUSY, "a card takes one open of its compute node, and {}; use another card",
           file_is_open_ ? "this one has it" : "an RDMA context or a dma-buf holds the last one");
  }
  context_ = std::make_unique<ComputeContext>(board_);
  references_ = 1;
  file_is_open_ = true;
  has_eventfd_ = false;
  in_debug_mode_ = false;
  ++opens_;
  opened_at_ = now();
  events_ = 0;
  fault_.reset();
  return std::make_shared<Node>(*this, path, false);
}

std::shared_ptr<File> ComputeDevice::open_control_node(const std::string& path) {
  return std::make_shared<Node>(*this, path, true);
}

ComputeContext& ComputeDevice::acquire_context(Call& call, int fd) {
  const unsigned card = board_.site.card;
  const std::shared_ptr<File> file = call.caller().file(fd);
  const auto* node = dynamic_cast<const Node*>(file.get());
  if (node == nullptr || node->control) {
    if (fd >= 0) {
      call.warn("D14", "D14: if core_fd {} is open, the real driver never lets go of its file", fd);
    }
    refuse(EBADF, "core_fd {} is not a compute node; open /dev/accel/accel{}", fd, card);
  }
  if (!context_) refuse(ESRCH, "core_fd {} is another card's; open /dev/accel/accel{}", fd, card);
  if (&node->device != this) {
    refuse(EINVAL, "core_fd {} is {}, but must be /dev/accel/accel{}", fd, node->path(), card);
  }
  ++references_;
  return *context_;
}

void ComputeDevice::release_context() {
  if (--references_ != 0) return;
  if (ResourceTracker& resources = board_.machine.resources; !resources.object_leaks_ignored()) {
    resources.report_leaks("memory",
                           fmt::format("never unmapped or freed on accel{}", board_.site.card),
                           context_->list());
  }
  context_.reset();
}

void ComputeDevice::handle_mmu_fault() {
  const regs::Fault fault = board_.link.card().read(regs::kFault);
  board_.link.card().write(regs::kFault, {});
  if (fault.valid == 0 || !context_) return;

  events_ |= accel::event::kUserEngineError | accel::event::kPageFault;
  if (fault_) return;
  // Of a fault in HBM, Gaudi2 reports only which 64 MiB it was in.
  const ChipFacts& chip = board_.machine.chip;
  const bool coarse =
      chip.device_virtual.contains(fault.address) && chip.device_tables.packed_page_bytes != 0;
  const std::uint64_t address = fault.address - (coarse ? fault.address % (64 << 20) : 0);
  fault_ = Fault{{static_cast<std::int64_t>(to_ns(now())), address}, context_->user_mappings()};
}

void ComputeDevice::ioctl(Call& call, std::uint32_t request, std::uint64_t argument, bool control) {
  const accel::Ioctl which = decode(request, control);
  if (which == accel::Ioctl::kInfo) {
    with_argument<accel::InfoArgs>(call, request, argument,
                                   [&](accel::InfoArgs& args) { info(call, args, control); });
  } else if (which == accel::Ioctl::kMemory) {
    with_argument<accel::MemoryArgs>(call, request, argument,
                                     [&](accel::MemoryArgs& args) { memory(call, args); });
  } else if (which == accel::Ioctl::kDebug) {
    with_argument<accel::DebugArgs>(call, request, argument,
                                    [&](const accel::DebugArgs& args) { debug(call, args); });
  } else {
    constexpr std::array kNames{"INFO", "CB", "CS", "WAIT_CS", "MEMORY", "DEBUG", "NIC"};
    refuse(EOPNOTSUPP,
           "hblsim has no compute engines and does not serve {}; only INFO, MEMORY and DEBUG",
           kNames.at(static_cast<unsigned>(which)));
  }
}

void ComputeDevice::debug(Call& call, const accel::DebugArgs& args) {
  call.begin(kDebugVerb);
  call.in("op={}, enable={}", args.op, args.enable);
  if (args.op != accel::kDebugSetMode) {
    refuse(EOPNOTSUPP,
           "DEBUG op {} is not served, as there are no trace units; only {} (SET_MODE) is", args.op,
           accel::kDebugSetMode);
  }
  if ((args.enable != 0) == in_debug_mode_) {
    refuse(EFAULT, "debug mode is already {}", in_debug_mode_ ? "on" : "off");
  }
  in_debug_mode_ = args.enable != 0;
}

void ComputeDevice::memory(Call& call, accel::MemoryArgs& args) {
  const accel::MemoryArgs given = args;
  const auto op = static_cast<unsigned>(given.op);
  if (op >= kMemoryVerbs.size()) refuse(EINVAL, "MEMORY op {} is unknown; 0 to 6 exist", op);
  call.begin(kMemoryVerbs[op]);
  const auto handle_in = [&call](std::uint64_t handle) {
    call.in("handle={}", handle);
    return static_cast<std::uint32_t>(handle);
  };
  switch (given.op) {
    case accel::MemoryOp::kAlloc:
      args = {};
      call.in("size={}, page_size={}, flags={:#x}", given.alloc.size, given.alloc.page_size,
              given.flags);
      args.handle = context_->allocate(call, given.alloc.size, given.alloc.page_size, given.flags);
      return call.out("handle={}", args.handle);

    case accel::MemoryOp::kFree:
      return context_->free(handle_in(given.handle));

    case accel::MemoryOp::kMap:
      args = {};
      if ((given.flags & accel::memory_flag::kUserPointer) != 0) {
        const auto& host = given.map_host;
        call.in("pointer={:#x}, size={}, hint={:#x}, flags={:#x}", host.pointer, host.size,
                host.hint, given.flags);
        args.address = context_->map_host(call, {host.pointer, host.size}, host.hint, given.flags);
      } else {
        const std::uint32_t handle = handle_in(given.map_device.handle);
        call.in("hint={:#x}, flags={:#x}", given.map_device.hint, given.flags);
        args.address = context_->map_device(call, handle, given.map_device.hint, given.flags);
      }
      return call.out("address={:#x}", args.address);

    case accel::MemoryOp::kUnmap:
      call.in("address={:#x}", given.address);
      return context_->unmap(given.address, [&](AddressRange range) { before_unmap(call, range); });

    case accel::MemoryOp::kMapBlock:
      call.in("address={:#x}", given.address);
      for (const RegisterBlock& block : register_blocks(board_.machine)) {
        if (block.chip_address != given.address) continue;
        args.block = {block.mmap_offset, block.bytes};
        return call.out("offset={:#x}, size={}", block.mmap_offset, block.bytes);
      }
      refuse(EINVAL,
             "address {:#x} must be the base of a doorbell page or of a sync manager's block, and "
             "the first manager's objects are the driver's",
             given.address);

    case accel::MemoryOp::kExportDmabuf:
      args = {};
      args.fd = -EBADF;
      args.fd = export_buffer(call, given.export_dmabuf);
      return call.out("fd={}", args.fd);

    case accel::MemoryOp::kTimestampAlloc:
      call.in("num_of_elements={}", given.num_of_elements);
      args.handle = context_->allocate_timestamps(given.num_of_elements);
      return call.out("handle={:#x}", args.handle);
  }
}

int ComputeDevice::export_buffer(Call& call, const accel::MemoryArgs::Export& what) {
  call.in("address={:#x}, offset={}, size={}", what.address, what.offset, what.size);
  context_->begin_export(what.address, what.offset, what.size);
  Cleanup undo([&] { context_->end_export(what.address); });
  const int fd = call.install(std::make_shared<DmaBuffer>(*this, what.address));
  undo.cancel();
  ++references_;
  return fd;
}

MmapResult ComputeDevice::mmap(std::uint64_t offset, std::uint64_t bytes) const {
  const Machine& machine = board_.machine;
  const auto require_size = [&](std::uint64_t size) {
    if (machine.whole_pages(bytes) != machine.whole_pages(size)) {
      refuse(EINVAL, "length is {}, but the block at offset {:#x} has {} bytes", bytes, offset,
             size);
    }
  };
  if (const Pages* pages = context_->timestamps_at(offset)) {
    require_size(pages->bytes.size());
    return {{Mapping::Kind::kMemory, pages->file_offset},
            std::make_shared<Mappable>(Mappable{"a timestamp buffer"})};
  }
  for (const RegisterBlock& block : register_blocks(machine)) {
    if (block.mmap_offset != offset) continue;
    require_size(block.bytes);
    return {{Mapping::Kind::kRegisters, system_address(board_.site.card, block.card_address)},
            std::make_shared<Mappable>(
                Mappable{fmt::format("the register block at {:#x}", block.chip_address)})};
  }
  refuse(EINVAL, "offset {:#x} must be one that MAP_BLOCK or TS_ALLOC returned", offset);
}

}  // namespace hblsim::kernel
