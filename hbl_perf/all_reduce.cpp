// An in-place FP32 all-reduce on a full mesh. The buffer is cut into one slice for each rank. Every
// rank adds each slice into its owner's copy, and then every owner writes its slice to all. In
// device memory the NIC adds. In host memory the slices land in an inbox, and the owner adds them.
#include <algorithm>
#include <array>
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "hbl_perf/mesh.h"
#include "hbl_perf/staging.h"
#include "hbl_perf/tests.h"

namespace hbl::perf {
namespace {

using transport::Buffer;
using transport::QueuePair;
using transport::RemoteBuffer;

// Each of the two phases moves a slice in kChunks steps. A rank starts step s once step s - kWindow
// is over on all its links, in both directions; that keeps the wires busy, and is all the
// synchronisation there is:
// - A chunk is sent out kChunks steps after the additions to it, which have arrived by then.
// - The next iteration adds to it kChunks steps later still. The adder has heard step s - kWindow
//   from the owner, so the owner's step s - 2 * kWindow has reached everyone.
constexpr std::uint64_t kWindow = 2;
constexpr std::uint64_t kChunks = 2 * kWindow;

// Each iteration multiplies the values by the number of ranks, so they are refilled this often.
constexpr std::uint64_t kIterationsPerFill = 32;

constexpr std::uint64_t kCacheLine = 128;

struct Range {
  std::uint64_t begin, end;

  Range part(std::uint64_t index, std::uint64_t parts) const {
    return {begin + (end - begin) * index / parts, begin + (end - begin) * (index + 1) / parts};
  }
};

// Elements are made a block at a time, in loops that the compiler vectorises.
using Block = std::array<float, 16>;

// The sum of the inputs of `ranks`. They are small multiples of a small power of two, so that it is
// exact in any order, and can grow long.
Block inputs(std::uint64_t seed, Range ranks, std::uint64_t first) {
  Block block{};
  for (std::size_t i = 0; i < block.size(); ++i) {
    const std::uint64_t bits = mix(seed, first + i);
    std::uint32_t sum = 0;
    for (std::uint64_t rank = ranks.begin; rank < ranks.end; ++rank) {
      sum += static_cast<std::uint32_t>(std::rotr(bits, static_cast<int>(rank * 7)) & 0xffff) + 1;
    }
    block[i] = static_cast<float>(sum) * 0x1p-100F;
  }
  return block;
}

Block outputs(std::uint64_t seed, unsigned ranks, std::uint64_t first, std::uint64_t iterations) {
  Block block = inputs(seed, {0, ranks}, first);
  // From then on all ranks hold the same value, so the order of the additions cannot matter.
  for (std::uint64_t iteration = 1; iteration < iterations; ++iteration) {
    const Block addend = block;
    for (unsigned rank = 1; rank < ranks; ++rank) {
      for (std::size_t i = 0; i < block.size(); ++i) block[i] += addend[i];
    }
  }
  return block;
}

template <class Make>
Staging::Content floats(Make make) {
  return [make](unsigned rank, std::uint64_t offset, std::span<std::uint8_t> bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(Block)) {
      const Block block = make(rank, (offset + at) / sizeof(float));
      std::memcpy(&bytes[at], block.data(), std::min(sizeof block, bytes.size() - at));
    }
  };
}

class Reducer {
 public:
  Reducer(const transport::Device& card, Ranks& ranks, Mesh& mesh, const Buffer& buffer)
      : ranks_(ranks),
        mesh_(mesh),
        buffer_(buffer),
        slot_bytes_((buffer.size() / kCacheLine / ranks.count() + 1) * kCacheLine),
        inbox_(buffer.host().empty()
                   ? nullptr
                   : card.make_buffer(buffer.for_peer().memory, slot_bytes_ * ranks.count())),
        peers_(ranks.gather(Peer{buffer.for_peer(), (inbox_ ? *inbox_ : buffer).for_peer()})),
        expected_(mesh.links().front()->received()) {
    std::uint64_t pieces = 0;
    for (unsigned rank = 0; rank < ranks.count(); ++rank) {
      pieces = std::max(pieces, ranks.count() * kChunks * mesh.links_to(rank).size());
    }
    for (const std::uint64_t theirs : ranks.gather(pieces)) pieces = std::max(pieces, theirs);
    if (buffer.size() < pieces * sizeof(float)) {
      throw std::runtime_error("--size must be at least " + std::to_string(pieces * sizeof(float)));
    }
    const bool whole_lines =
        buffer.size() % kCacheLine == 0 && buffer.size() >= pieces * kCacheLine;
    unit_ = whole_lines ? kCacheLine : sizeof(float);
  }

  void run(std::uint64_t iterations) {
    const std::uint64_t steps = iterations * 2 * kChunks;
    for (std::uint64_t step = 0; step < steps; ++step) {
      if (step >= kWindow) {
        await_all_but(kWindow - 1);
        if (inbox_ && is_adding(step - kWindow)) add_arrivals((step - kWindow) % kChunks);
      }
      start(is_adding(step), step % kChunks);
    }
    await_all_but(0);
  }

 private:
  struct Peer {
    RemoteBuffer buffer;
    RemoteBuffer inbox;  // or the buffer again, if its NIC adds
  };

  static bool is_adding(std::uint64_t step) { return step / kChunks % 2 == 0; }
  Range slice_of(unsigned rank) const {
    return Range{0, buffer_.size() / unit_}.part(rank, ranks_.count());
  }

  void start(bool adding, std::uint64_t chunk) {
    for (unsigned peer = 0; peer < ranks_.count(); ++peer) {
      const Range slice = slice_of(adding ? peer : ranks_.self());
      const RemoteBuffer& target = adding ? peers_[peer].inbox : peers_[peer].buffer;
      const bool to_inbox = adding && target.memory != Memory::kDevice;
      const std::uint64_t slice_address =
          target.address + (to_inbox ? ranks_.self() * slot_bytes_ : slice.begin * unit_);
      const std::vector<QueuePair*>& links = mesh_.links_to(peer);
      for (std::size_t link = 0; link < links.size(); ++link) {
        const Range piece = slice.part(chunk, kChunks).part(link, links.size());
        links[link]->post({.local = buffer_.address() + piece.begin * unit_,
                           .remote = slice_address + (piece.begin - slice.begin) * unit_,
                           .size = static_cast<std::uint32_t>((piece.end - piece.begin) * unit_),
                           .local_cqe = true,
                           .remote_cqe = true,
                           .add_fp32 = adding && !to_inbox},
                          buffer_.keys_to(target));
        links[link]->ring();
      }
    }
    ++expected_;
  }

  void add_arrivals(std::uint64_t chunk) {
    const Range slice = slice_of(ranks_.self());
    const Range piece = slice.part(chunk, kChunks);
    const std::size_t count = (piece.end - piece.begin) * unit_ / sizeof(float);
    auto* sums = reinterpret_cast<float*>(&buffer_.host()[piece.begin * unit_]);
    for (unsigned peer = 0; peer < ranks_.count(); ++peer) {
      if (peer == ranks_.self()) continue;
      const auto* addends = reinterpret_cast<const float*>(
          &inbox_->host()[peer * slot_bytes_ + (piece.begin - slice.begin) * unit_]);
      std::transform(sums, sums + count, addends, sums, std::plus<>());
    }
  }

  void await_all_but(std::uint64_t latest_steps) {
    for (const auto& qp : mesh_.links()) {
      qp->await_received(expected_ - latest_steps);
      qp->await_completed(qp->posted() - latest_steps);
    }
  }

  Ranks& ranks_;
  Mesh& mesh_;
  const Buffer& buffer_;
  std::uint64_t slot_bytes_;       // room for the longest slice
  std::unique_ptr<Buffer> inbox_;  // a slot for each rank; null if the NIC adds
  std::vector<Peer> peers_;
  std::uint64_t expected_;  // remote CQEs on each link, with the mesh's greeting
  std::uint64_t unit_;
};

}  // namespace

void all_reduce(const Options& options, const transport::Device& card, Ranks& ranks) {
  Mesh mesh(options, card, ranks);
  const std::unique_ptr<Buffer> buffer = card.make_buffer(options.memory, options.size);
  Staging staging(ranks, *mesh.links_to((ranks.self() + 1) % ranks.count()).front());
  Reducer reducer(card, ranks, mesh, *buffer);
  const auto everyone = [](unsigned) { return true; };

  Clock::duration time{};
  for (std::uint64_t done = 0; done < options.iterations; done += kIterationsPerFill) {
    const std::uint64_t iterations = std::min(kIterationsPerFill, options.iterations - done);
    const std::uint64_t seed = mix(options.seed, done);
    staging.fill(*buffer, everyone, floats([&](unsigned rank, std::uint64_t element) {
      return inputs(seed, {rank, rank + 1}, element);
    }));
    // A TCP barrier releases the ranks one by one. An untimed iteration brings them into step.
    reducer.run(1);
    const Clock::time_point start = Clock::now();
    reducer.run(iterations);
    time += Clock::now() - start;
    staging.verify(*buffer, everyone, floats([&](unsigned, std::uint64_t element) {
      return outputs(seed, ranks.count(), element, iterations + 1);
    }));
  }
  const std::vector<Clock::duration> times = ranks.gather(time);
  if (ranks.self() != 0) return;

  const double each_s = seconds(*std::max_element(times.begin(), times.end())) /
                        static_cast<double>(options.iterations);
  const double algorithm = static_cast<double>(options.size) / each_s * 1e-9;
  std::printf("allreduce: size %" PRIu64 ", iters %" PRIu64 ", ranks %u, ports %zu, mtu %u",
              options.size, options.iterations, ranks.count(), mesh.ports_in_use(),
              options.path.mtu);
  if (options.memory != Memory::kDevice) std::printf(", %s memory", name_of(options.memory));
  std::printf("\ndata check passed\n");
  print_figure("time", each_s * 1e6, 2, "us");
  print_figure("algorithm bandwidth", algorithm, 2, "GB/s");
  print_figure("network bandwidth", algorithm * 2 * (ranks.count() - 1) / ranks.count(), 2, "GB/s");
}

}  // namespace hbl::perf
