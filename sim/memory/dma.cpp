#include "sim/memory/dma.h"

#include <algorithm>
#include <utility>

#include "sim/memory/reduction.h"

namespace hblsim {
namespace {

constexpr std::uint64_t kSmallestPageBytes = 4096;

}  // namespace

Dma::Dma(Seam<MmuRequest>& mmu, Bus& bus, const ChipFacts& chip, ErrorHandler on_error)
    : mmu_(mmu), bus_(bus), chip_(chip), on_error_(std::move(on_error)) {}

void Dma::read(VirtualAddress from, std::span<std::uint8_t> into, Time at, Done done,
               AccessTrace* trace) {
  enqueue(Op::kRead, from, static_cast<std::uint32_t>(into.size()), at, into.data(),
          std::move(done), trace);
}

void Dma::write(VirtualAddress to, std::span<std::uint8_t> from, Time at, Done done,
                AccessTrace* trace) {
  enqueue(Op::kWrite, to, static_cast<std::uint32_t>(from.size()), at, from.data(), std::move(done),
          trace);
}

Time Dma::post(VirtualAddress to, std::span<const std::uint8_t> from, Time at) {
  // These need no translation, so they need not wait behind a page walk.
  if (to.asid == formats::regs::kKernelAsid) return bus_.write(to.address, from, at);
  Job job{Op::kPost, to, static_cast<std::uint32_t>(from.size()), at};
  std::ranges::copy(from, job.small.begin());
  enqueue(std::move(job));
  return at;
}

void Dma::reduce(VirtualAddress to, std::span<std::uint8_t> from, Reduction reduction, Time at,
                 Done done, AccessTrace* trace) {
  const auto bytes = static_cast<std::uint32_t>(from.size());
  const auto change = [reduction, from](std::span<std::uint8_t> into) {
    hblsim::reduce(reduction, into, from);
  };
  enqueue(Op::kReduce, to, widens(reduction.type) ? 2 * bytes : bytes, at, from.data(),
          std::move(done), trace, change, bytes);
}

void Dma::update(VirtualAddress where, std::uint32_t bytes, Update change, Time at, Done done) {
  enqueue(Op::kUpdate, where, bytes, at, nullptr, std::move(done), nullptr, std::move(change));
}

void Dma::pump() {
  if (pumping_) return;
  pumping_ = true;
  while (!translating_ && !jobs_.empty()) {
    Job& job = jobs_.front();
    job.at = std::max(job.at, now());
    const VirtualAddress next = job.start + translated_;
    if (translated_ == job.bytes) {
      finish(jobs_.pop());
    } else if (next.asid == formats::regs::kKernelAsid) {
      take({next.address, job.bytes}, job.at);
    } else if (chip_.sram.contains(next.address)) {
      take({next.address, chip_.sram.end() - next.address}, job.at);
    } else if (fails_ && fails_()) {
      take({}, job.at);
    } else {
      translating_ = true;
      if (job.trace != nullptr) ++job.trace->lookups;
      mmu_.send(TranslateRequest{next.asid, next.address, job.op != Op::kRead,
                                 [this](Translation translation, Time at) {
                                   translating_ = false;
                                   take(translation, at);
                                   pump();
                                 }},
                job.at);
    }
  }
  pumping_ = false;
}

void Dma::take(Translation translation, Time at) {
  Job& job = jobs_.front();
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
    if (job.op == Op::kRead) std::fill_n(job.data + translated_, bytes, 0);
    on_error_(job.op == Op::kRead ? DmaError::kReadFault : DmaError::kWriteFault, start);
  } else if (!pieces_.empty() && continues(pieces_.back())) {
    pieces_.back().bytes += bytes;
  } else {
    pieces_.push_back({translated_, bytes, translation.bus_address});
  }
  translated_ += bytes;
  job.at = at;
}

void Dma::finish(Job job) {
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
  const auto part = [&](const Piece& piece) {
    return std::span(job.data + piece.offset, piece.bytes);
  };

  if (job.op == Op::kRead && !pieces_.empty()) {
    // Reads of one kind of memory end in order, so the last one speaks for all.
    for (const Piece& piece : pieces_) {
      bus_.read(piece.bus_address, part(piece), job.at,
                &piece == &pieces_.back() ? std::move(job.done) : Done{});
    }
  } else if (in_place && pieces_.size() == 1 && pieces_[0].bytes == job.bytes) {
    bus_.update(pieces_[0].bus_address, job.bytes, std::move(job.change), job.at,
                std::move(job.done));
  } else if (in_place && !pieces_.empty()) {
    finish_split_reduction(job);
  } else {
    Time end = job.at;
    bool to_host = false;
    for (const Piece& piece : pieces_) {
      end = std::max(end, bus_.write(piece.bus_address, part(piece), job.at));
      to_host |= !bus_.hbm().contains(piece.bus_address);
    }
    if (job.done) to_host ? bus_.pcie().complete_writes(end, std::move(job.done)) : job.done(end);
  }
  pieces_.clear();
  translated_ = 0;
}

// An element may lie across a page edge, so the pieces are brought together first.
void Dma::finish_split_reduction(const Job& job) {
  std::vector<std::uint8_t> whole(job.bytes);
  const auto part = [&](const Piece& piece) {
    return std::span(whole).subspan(piece.offset, piece.bytes);
  };
  for (const Piece& piece : pieces_) bus_.hbm().bytes().read(piece.bus_address, part(piece));
  job.change(whole);
  Time end = job.at;
  for (const Piece& piece : pieces_) {
    bus_.hbm().access(piece.bytes, job.at);
    end = std::max(end, bus_.write(piece.bus_address, part(piece), job.at));
  }
  job.done(end);
}

}  // namespace hblsim
