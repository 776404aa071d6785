#include "sim/memory/dma.h"

#include <algorithm>
#include <utility>

#include "sim/memory/mmu.h"
#include "sim/memory/reduction.h"

namespace hblsim {
namespace {

constexpr std::uint64_t kSmallestPageBytes = 4096;

}  // namespace

Dma::Dma(Seam<MmuRequest>& mmu, Bus& bus, const ChipFacts& chip, ErrorHandler on_error)
    : mmu_(mmu), bus_(bus), chip_(chip), on_error_(std::move(on_error)) {}

void Dma::read(VirtualAddress from, std::span<std::uint8_t> into, Time at, Done done,
               AccessTrace* trace) {
  start(Op::kRead, from, into, at, std::move(done), trace);
}

void Dma::write(VirtualAddress to, std::span<std::uint8_t> from, Time at, Done done,
                AccessTrace* trace) {
  start(Op::kWrite, to, from, at, std::move(done), trace);
}

void Dma::start(Op op, VirtualAddress where, std::span<std::uint8_t> data, Time at, Done&& done,
                AccessTrace* trace) {
  const auto bytes = static_cast<std::uint32_t>(data.size());
  start({op, where, bytes, at, data.data(), {}, std::move(done), trace});
}

void Dma::read(VirtualAddress from, PayloadPart into, Time at, Done&& done, AccessTrace* trace) {
  start({Op::kRead, from, into.bytes, at, nullptr, into, std::move(done), trace});
}

void Dma::write(VirtualAddress to, PayloadPart from, Time at, Done&& done, AccessTrace* trace) {
  start({Op::kWrite, to, from.bytes, at, nullptr, from, std::move(done), trace});
}

Time Dma::post(VirtualAddress to, std::span<const std::uint8_t> from, Time at) {
  // These need no translation, so they need not wait behind a page walk.
  if (to.asid == formats::regs::kKernelAsid) return bus_.write(to.address, from, at);
  Job job{Op::kPost, to, static_cast<std::uint32_t>(from.size()), at};
  std::ranges::copy(from, job.small.begin());
  start(std::move(job));
  return at;
}

void Dma::reduce(VirtualAddress to, std::span<const std::uint8_t> from, Reduction reduction,
                 Time at, Done done, AccessTrace* trace) {
  Update change;
  if (!Payload::is_hollow(from)) {
    change = [reduction, from](std::span<std::uint8_t> into) {
      hblsim::reduce(reduction, into, from);
    };
  }
  const auto bytes = static_cast<std::uint32_t>(from.size());
  start({Op::kReduce,
         to,
         widens(reduction.type) ? 2 * bytes : bytes,
         at,
         const_cast<std::uint8_t*>(from.data()),
         {},
         std::move(done),
         trace,
         std::move(change),
         bytes});
}

void Dma::update(VirtualAddress where, std::uint32_t bytes, Update change, Time at, Done done) {
  start({Op::kUpdate, where, bytes, at, nullptr, {}, std::move(done), nullptr, std::move(change)});
}

// Most jobs find the way free, and are done without having been queued.
void Dma::start(Job&& job) {
  if (pumping_ || !jobs_.empty() || !mmu_.can_bypass()) {
    jobs_.push(std::move(job));
  } else {
    pumping_ = true;
    translate(job) ? finish(job) : void(jobs_.push_front(std::move(job)));
    pumping_ = false;
  }
  if (!jobs_.empty()) pump();
}

void Dma::pump() {
  if (pumping_) return;
  pumping_ = true;
  while (!translating_ && !jobs_.empty()) {
    if (!translate(jobs_.front())) continue;
    Job job = jobs_.pop();
    finish(job);
  }
  pumping_ = false;
}

bool Dma::translate(Job& job) {
  const auto answered = [this](Translation translation, Time at) {
    translating_ = false;
    take(jobs_.front(), translation, at);
    pump();
  };
  job.at = std::max(job.at, now());
  while (translated_ != job.bytes) {
    const VirtualAddress next = job.start + translated_;
    const bool write = job.op != Op::kRead;
    if (next.asid == formats::regs::kKernelAsid) {
      take(job, {next.address, job.bytes}, job.at);
    } else if (chip_.sram.contains(next.address)) {
      take(job, {next.address, chip_.sram.end() - next.address}, job.at);
    } else if (fails_ && fails_()) {
      take(job, {}, job.at);
    } else {
      if (job.trace != nullptr) ++job.trace->lookups;
      translating_ = true;
      if (!mmu_.can_bypass()) {
        mmu_.send(TranslateRequest{next.asid, next.address, write, answered}, job.at);
        return false;
      }
      const auto answer = own_mmu_->translate(next.asid, next.address, write, job.at, answered);
      if (!answer) return false;
      translating_ = false;
      take(job, answer->translation, answer->at);
    }
  }
  return true;
}

void Dma::take(Job& job, Translation translation, Time at) {
  const VirtualAddress start = job.start + translated_;
  const bool fault = translation.bytes == 0;
  const std::uint64_t reach =
      fault ? kSmallestPageBytes - start.address % kSmallestPageBytes : translation.bytes;
  const auto bytes =
      static_cast<std::uint32_t>(std::min<std::uint64_t>(reach, job.bytes - translated_));

  const auto continues = [&](const Piece& last) {
    return last.offset + last.bytes == translated_ &&
           last.bus_address + last.bytes == translation.bus_address;
  };
  if (fault) {
    if (job.op == Op::kRead) {
      std::uint8_t* const data = job.data != nullptr ? job.data : job.payload.to_write().data();
      std::fill_n(data + translated_, bytes, 0);
    }
    on_error_(job.op == Op::kRead ? DmaError::kReadFault : DmaError::kWriteFault, start);
  } else if (!pieces_.empty() && continues(pieces_.back())) {
    pieces_.back().bytes += bytes;
  } else {
    pieces_.push_back({translated_, bytes, translation.bus_address});
  }
  translated_ += bytes;
  job.at = at;
}

void Dma::finish(Job& job) {
  if (job.trace != nullptr) {
    job.trace->translated = job.at;
    job.trace->on_host = !pieces_.empty() && !bus_.hbm().contains(pieces_[0].bus_address);
  }
  if (job.op == Op::kPost) job.data = job.small.data();
  if (job.op == Op::kReduce && std::ranges::any_of(pieces_, [&](const Piece& piece) {
        return !bus_.hbm().contains(piece.bus_address);
      })) {
    on_error_(DmaError::kReductionOnHost, job.start);
    job.op = Op::kWrite;
    std::erase_if(pieces_, [&](const Piece& piece) { return piece.offset >= job.source_bytes; });
    for (Piece& piece : pieces_)
      piece.bytes = std::min(piece.bytes, job.source_bytes - piece.offset);
  }
  const bool in_place = job.op == Op::kReduce || job.op == Op::kUpdate;
  if (job.op == Op::kRead && !pieces_.empty()) {
    read_pieces(job);
  } else if (in_place && pieces_.size() == 1 && pieces_[0].bytes == job.bytes) {
    bus_.update(pieces_[0].bus_address, job.bytes, std::move(job.change), job.at,
                std::move(job.done));
  } else if (in_place && !pieces_.empty()) {
    finish_split_reduction(job);
  } else {
    write_pieces(job);
  }
  pieces_.clear();
  translated_ = 0;
}

// Reads of one kind of memory end in order, and the host's bytes come later than the card's. So the
// host's last piece, or else the last of all, speaks for the others.
void Dma::read_pieces(Job& job) {
  const Piece* last = &pieces_.back();
  for (const Piece& piece : pieces_) {
    if (!bus_.hbm().contains(piece.bus_address)) last = &piece;
  }
  Done none;
  for (const Piece& piece : pieces_) {
    Done& done = &piece == last ? job.done : none;
    if (job.data != nullptr) {
      bus_.read(piece.bus_address, {job.data + piece.offset, piece.bytes}, job.at, std::move(done));
    } else {
      bus_.read_payload(piece.bus_address, job.payload.subpart(piece.offset, piece.bytes), job.at,
                        std::move(done));
    }
  }
}

void Dma::write_pieces(Job& job) {
  Time end = job.at;
  bool to_host = false;
  for (const auto& [offset, bytes, address] : pieces_) {
    end = std::max(end,
                   job.data != nullptr
                       ? bus_.write(address, {job.data + offset, bytes}, job.at)
                       : bus_.write_payload(address, job.payload.subpart(offset, bytes), job.at));
    to_host |= !bus_.hbm().contains(address);
  }
  if (job.done) to_host ? bus_.pcie().complete_writes(end, std::move(job.done)) : job.done(end);
}

// An element may lie across a page edge, so the pieces are brought together first.
void Dma::finish_split_reduction(const Job& job) {
  std::vector<std::uint8_t> room(job.change ? job.bytes : 0);
  const std::span whole = job.change ? std::span(room) : Payload::hollow(job.bytes);
  const auto part = [&](const Piece& piece) { return whole.subspan(piece.offset, piece.bytes); };
  for (const Piece& piece : pieces_) bus_.hbm().bytes().read(piece.bus_address, part(piece));
  if (job.change) job.change(whole);
  Time end = job.at;
  for (const Piece& piece : pieces_) {
    bus_.hbm().access(piece.bytes, job.at);
    end = std::max(end, bus_.write(piece.bus_address, part(piece), job.at));
  }
  job.done(end);
}

}  // namespace hblsim
