// Runs this rank's part of a collective's schedule on the mesh.
#pragma once

#include <deque>
#include <map>

#include "collectives/progress.h"
#include "hbl_perf/mesh.h"

namespace hbl::perf {

// In device memory the NIC adds. In host memory addends land in an inbox, and the CPU adds them.
class Communicator : private collectives::Links {
 public:
  // All ranks make one at the same time, with room for the largest schedule that they will run.
  Communicator(const Options& options, const transport::Device& card, Ranks& ranks, Mesh& mesh,
               std::uint64_t buffer_bytes, std::uint64_t inbox_bytes);
  ~Communicator() override;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  const transport::Buffer& buffer() const { return *buffer_; }
  // The ranks must meet at least once in every three calls, or their tags would be confused.
  void run(const collectives::Schedule& schedule);

 private:
  struct Peer {
    transport::RemoteBuffer buffer;
    transport::RemoteBuffer inbox;  // or the buffer again, if there is none
  };
  struct Posted {
    std::uint64_t count;  // of the QP's writes, with this one
    collectives::Step step;
  };

  std::size_t links_to(unsigned peer) const override { return mesh_.links_to(peer).size(); }
  void send(collectives::Step step, const collectives::Transfer& transfer) override;
  void take(const collectives::Transfer& received) override;
  bool report_completions(collectives::Progress& progress);

  Type type_;
  const transport::Device& card_;
  unsigned rank_;
  Mesh& mesh_;
  std::unique_ptr<transport::Buffer> buffer_;
  std::unique_ptr<transport::Buffer> inbox_;
  std::vector<Peer> peers_;

  std::uint32_t runs_ = 0;
  std::map<const transport::QueuePair*, std::deque<Posted>> posted_;
  std::vector<collectives::Step> acknowledged_;
  std::vector<std::uint32_t> tags_;  // that have arrived, some perhaps for the next run
};

}  // namespace hbl::perf
