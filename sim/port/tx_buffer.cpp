#include "sim/port/tx_buffer.h"

#include <algorithm>
#include <utility>

#include "sim/memory/reduction.h"

namespace hblsim::nic {

TxBuffer::TxBuffer(PortServices& port, Mac& mac) : port_(port), mac_(mac) {
  port.meter("tx_datapath", datapath_);
  mac.on_data_sent = [this](const Mac::Sent& sent) {
    --slices_used_;
    bytes_used_ -= sent.payload_bytes;
    on_sent(sent.qpn, sent.request);
  };
}

TxBuffer::SliceId TxBuffer::open(PacketPtr packet, Time at,
                                 formats::reduction::DownConvert format) {
  ++slices_used_;
  bytes_used_ += packet->payload_bytes;
  filling_.emplace(std::move(packet), at, 1U, format);
  return filled_ + filling_.size() - 1;
}

std::span<std::uint8_t> TxBuffer::room_for(SliceId slice) {
  Slice& open = filling_[slice - filled_];
  if (open.down_convert == formats::reduction::DownConvert::kNone) return open.packet->payload();
  open.unconverted.resize(std::size_t{2} * open.packet->payload_bytes);
  return open.unconverted;
}

void TxBuffer::read(SliceId slice, VirtualAddress from, std::uint32_t offset, std::uint32_t bytes,
                    Time at, Done also) {
  Slice& open = filling_[slice - filled_];
  ++open.pending;
  Done done = [this, slice](Time arrival) { settle(slice, arrival); };
  if (also) {
    done = [first = std::move(also), second = std::move(done)](Time arrival) {
      first(arrival);
      second(arrival);
    };
  }
  AccessTrace* const trace = &open.packet->journey.read;
  if (!port_.params.moves_payload) {
    open.packet->buffer = Payload::hollow();
    port_.dma.read(from, Payload::hollow(bytes), at, std::move(done), trace);
  } else if (open.down_convert != formats::reduction::DownConvert::kNone) {
    port_.dma.read(from, room_for(slice).subspan(offset, bytes), at, std::move(done), trace);
  } else {
    port_.dma.read(from, PayloadPart{open.packet->buffer, offset, bytes}, at, std::move(done),
                   trace);
  }
}

void TxBuffer::abort(std::uint32_t qpn) {
  for (std::size_t i = 0; i < filling_.size(); ++i) {
    Slice& slice = filling_[i];
    if (slice.packet->source_qpn == qpn && slice.pending != 0) slice.packet->corrupted = true;
  }
}

void TxBuffer::settle(SliceId slice, Time at) {
  Slice& settled = filling_[slice - filled_];
  settled.ready = std::max(settled.ready, at);
  --settled.pending;

  while (!filling_.empty() && filling_.front().pending == 0) {
    Slice full = filling_.pop();
    ++filled_;
    if (!full.unconverted.empty())
      down_convert(full.down_convert, full.packet->payload(), full.unconverted);
    const Time ready =
        datapath_.use(full.ready, port_.params.datapath_time(full.packet->payload_bytes));
    full.packet->journey.ready = ready;
    port_.tell(&PathProbe::buffered, *full.packet);
    mac_.send_data(std::move(full.packet), ready);
  }
}

}  // namespace hblsim::nic
