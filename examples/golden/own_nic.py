"""Has a NIC judged by a stress case, as card 0, against one of hblsim's as card 1.

Here the NIC is a second instance of hblsim. In your bench it is your design.
"""

import sys

import hblsim
from hblsim import Event, Kind, Simulation


class Bench:
    def __init__(self, traffic: str, chip: str) -> None:
        self.case = Simulation.of_case(traffic, own_cards=[0])
        self.design = Simulation(chip)
        self.host, self.peer, self.nic = self.case.card(0), self.case.card(1), self.design.card(0)
        self.nic.take_dma()
        for port in range(hblsim.PORTS):
            self.nic.take_port(port)
            self.peer.take_port(port)

    def to_nic(self, event: Event) -> None:
        if event.kind == Kind.FRAME:
            self.nic.send_frame(event.port, event.data)
        elif event.kind == Kind.REGISTER_WRITE and event.card == 0:
            self.nic.write_registers(event.address, event.data)
        elif event.kind == Kind.REGISTER_READ:
            self.case.answer_register_read(self.nic.read_registers(event.address, event.size))

    def from_nic(self, event: Event) -> None:
        if event.kind == Kind.FRAME:
            self.peer.send_frame(event.port, event.data)
        elif event.kind == Kind.DMA_READ:
            self.nic.answer_dma(self.host.read_memory(event.address, event.size))
        elif event.kind == Kind.DMA_WRITE:
            self.host.write_memory(event.address, event.data)
            self.nic.answer_dma()
        elif event.kind == Kind.INTERRUPT:
            self.host.raise_interrupt(event.address)
        elif event.kind == Kind.RETIRED:
            self.host.retire(event.port, event.qpn, event.index)

    def verdict(self) -> Event:
        while True:
            if self.design.next_time_ps is None:
                self.case.idle()
            times = (self.case.next_time_ps, self.design.next_time_ps)
            now = min(time for time in times if time is not None)
            # Both clocks must be there before either side acts on the other.
            stimulus, response = self.case.run(now), self.design.run(now)
            if response:
                self.from_nic(response)
            if stimulus and stimulus.kind in (Kind.CASE_PASSED, Kind.CASE_FAILED):
                return stimulus
            if stimulus:
                self.to_nic(stimulus)


if __name__ == "__main__":
    chip = sys.argv[1] if len(sys.argv) > 1 else "gaudi2"
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 1
    last = Bench(hblsim.generate_case(seed, chip), chip).verdict()
    print(last.kind.name, last.text)
    sys.exit(last.kind != Kind.CASE_PASSED)
