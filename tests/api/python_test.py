"""The golden model, through its Python package."""

import struct
import subprocess
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

import hblsim
from hblsim import Kind, Simulation
from own_nic import Bench

CHIPS = ("gaudi2", "gaudi3", "next")
ONE_WRITE = """hblsim-traffic 1
buffer source size=20000
buffer target size=20000 card=1
qp q mtu=4096
write q from=source to=target size=10000
"""

# From formats/registers.h.
FAULT = 0x200
PORT_SETUP = 0x100_0000
HBM_WINDOW = 1 << 40
MMU_FAULT_VECTOR = 32


def take_all(sim):
    for card in map(sim.card, (0, 1)):
        card.take_dma()
        for port in range(hblsim.PORTS):
            card.take_port(port)
    return sim


def serve(sim, event):
    """Is the cards' memory, and a cable between their ports."""
    card = sim.card(event.card)
    if event.kind == Kind.FRAME:
        sim.card(1 - event.card).send_frame(event.port, event.data)
    elif event.kind == Kind.DMA_READ:
        card.answer_dma(card.read_memory(event.address, event.size))
    elif event.kind == Kind.DMA_WRITE:
        card.write_memory(event.address, event.data)
        card.answer_dma()


def play(sim, handle=serve):
    events = []
    for event in sim.events():
        events.append(event)
        handle(sim, event)
    return events


def until(sim, wanted):
    for event in sim.events():
        if wanted(event):
            return event
        serve(sim, event)
    raise AssertionError("the event never came")


def is_payload_read(event):
    return event.kind == Kind.DMA_READ and event.size == 4096


class Cases(unittest.TestCase):
    def test_a_seed_gives_the_case_of_the_stress_command(self):
        for chip in CHIPS:
            command = ["hblsim", "stress", "--chip", chip, "--seeds", "7", "--print"]
            printed = subprocess.check_output(command, text=True)
            self.assertEqual(hblsim.generate_case(7, chip), printed)

    def test_cases_pass_with_the_bench_as_memory_and_cable(self):
        for chip in CHIPS:
            for seed in range(1, 3):
                with Simulation.of_case(hblsim.generate_case(seed, chip)) as sim:
                    last = play(take_all(sim))[-1]
                    self.assertEqual(last.kind, Kind.CASE_PASSED, (chip, seed, last.text))

    def test_a_bench_that_spoils_a_byte_fails_the_case(self):
        def spoil(sim, event):
            serve(sim, event)
            if event.kind == Kind.DMA_WRITE and event.size > 64:
                sim.card(1).write_memory(event.address, bytes([event.data[0] ^ 1]))

        last = play(take_all(Simulation.of_case(ONE_WRITE)), spoil)[-1]
        self.assertEqual(last.kind, Kind.CASE_FAILED)
        self.assertIn("memory: byte 0 of buffer 'target'", last.text)

    def test_frames_are_roce_and_a_lost_one_is_sent_again(self):
        sim = take_all(Simulation.of_case("\ufeff" + ONE_WRITE.replace("\n", "\r\n")))
        lost = until(sim, lambda event: event.kind == Kind.FRAME)
        # Ethernet, IPv4, UDP, BTH, RETH, the payload and the ICRC.
        self.assertEqual(lost.size, 14 + 20 + 8 + 12 + 16 + 4096 + 4)
        self.assertEqual(struct.unpack_from(">H", lost.data, 36), (4791,))
        with self.assertRaisesRegex(hblsim.Error, "ICRC"):
            sim.card(1).send_frame(lost.port, lost.data[:100] + b"spoilt" + lost.data[106:])
        events = play(sim)
        payloads = [event.data[70:-4] for event in events if event.kind == Kind.FRAME]
        self.assertIn(lost.data[70:-4], payloads)
        self.assertEqual(events[-1].kind, Kind.CASE_PASSED)

    def test_a_second_instance_given_the_same_stimulus_does_the_same(self):
        golden = take_all(Simulation.of_case(ONE_WRITE))
        twin = take_all(Simulation())
        outputs = (Kind.FRAME, Kind.DMA_READ, Kind.DMA_WRITE, Kind.RETIRED)
        expected, actual = [], []

        def step_twin(time_ps):
            for event in twin.events(time_ps):
                actual.append(event)
                if event.kind == Kind.DMA_READ:
                    data = golden.card(event.card).read_memory(event.address, event.size)
                    twin.card(event.card).answer_dma(data)
                else:
                    serve(twin, event)

        for event in golden.events():
            step_twin(event.time_ps)
            if event.kind == Kind.REGISTER_WRITE:
                twin.card(event.card).write_registers(event.address, event.data)
            elif event.kind in outputs:
                expected.append(event)
            serve(golden, event)
        self.assertGreater(len(expected), 10)
        self.assertEqual(actual, expected)


class OwnCards(unittest.TestCase):
    def test_a_sound_nic_passes(self):
        for chip in CHIPS:
            last = Bench(hblsim.generate_case(2, chip), chip).verdict()
            self.assertEqual(last.kind, Kind.CASE_PASSED, (chip, last.text))

    def test_each_kind_of_bug_fails_its_check(self):
        class Buggy(Bench):
            def from_nic(self, event):
                super().from_nic(self.bug(event))

        def wrong_address(event):
            moved = is_payload_read(event)
            return replace(event, address=event.address + 1) if moved else event

        def wrong_cqe(event):
            is_cqe = event.kind == Kind.DMA_WRITE and event.size == 16
            spoilt = event.data[:4] + b"\7" + event.data[5:]
            return replace(event, data=spoilt) if is_cqe else event

        def no_interrupt(event):
            return replace(event, kind=Kind.MESSAGE) if event.kind == Kind.INTERRUPT else event

        traffic = ONE_WRITE + "wait\nwrite q swqe[7]=1\n"
        self.assertEqual(Bench(traffic, "gaudi2").verdict().kind, Kind.CASE_PASSED)
        bugs = {"memory": wrong_address, "completion": wrong_cqe, "syndrome": no_interrupt}
        for check, bug in bugs.items():
            bench = Buggy(traffic, "gaudi2")
            bench.bug = bug
            self.assertRegex(bench.verdict().text, f"^{check}: ")

    def test_hblsims_card_does_not_do_the_work_in_its_place(self):
        sim = Simulation.of_case(ONE_WRITE, own_cards=[0])
        while sim.next_time_ps is not None:
            for event in sim.events():
                if event.kind == Kind.REGISTER_READ:
                    sim.answer_register_read(bytes(event.size))
            sim.idle()
        self.assertIn("requester CQE of QP 'q' never came", event.text)


class Dma(unittest.TestCase):
    def setUp(self):
        self.sim = take_all(Simulation.of_case(ONE_WRITE))
        self.read = until(self.sim, is_payload_read)

    def test_the_card_waits_for_its_answer(self):
        later = self.read.time_ps + 50_000_000
        self.assertEqual(list(self.sim.events(later)), [])
        self.assertEqual(self.sim.now_ps, later)
        with self.assertRaisesRegex(hblsim.Error, "must have 4096 bytes, not 1"):
            self.sim.card(0).answer_dma(b"x")
        serve(self.sim, self.read)
        self.assertEqual(self.sim.next_time_ps, later)
        self.assertEqual(play(self.sim)[-1].kind, Kind.CASE_PASSED)

    def test_an_error_is_a_bus_fault(self):
        card = self.sim.card(0)
        card.fail_dma()
        self.assertIn("bus fault: the read of 4096 bytes", self.sim.run().text)
        interrupt = until(self.sim, lambda event: event.kind == Kind.INTERRUPT)
        self.assertEqual((interrupt.card, interrupt.address), (0, MMU_FAULT_VECTOR))
        fault = struct.unpack("<3Q", card.read_registers(FAULT, 24))
        self.assertEqual(fault, (1, 0, self.read.address))
        self.assertEqual(play(self.sim)[-1].kind, Kind.CASE_FAILED)

    def test_a_reset_forgets_the_access(self):
        card = self.sim.card(0)
        self.assertEqual(card.read_registers(PORT_SETUP, 1), b"\1")
        card.reset()
        self.assertEqual(card.read_registers(PORT_SETUP, 1), b"\0")
        with self.assertRaisesRegex(hblsim.Error, "no DMA of card 0"):
            card.fail_dma()


class Instances(unittest.TestCase):
    def test_each_has_its_own_clock_and_memories(self):
        one, other = Simulation(), Simulation("next")
        self.assertIsNone(one.run(1234))
        one.card(1).write_memory(0x1000, b"host")
        one.card(1).write_registers(HBM_WINDOW, b"hbm")
        self.assertEqual((one.now_ps, other.now_ps, one.next_time_ps), (1234, 0, None))
        self.assertEqual(one.card(1).read_memory(0x1000, 4), b"host")
        self.assertEqual(one.card(1).read_registers(HBM_WINDOW, 3), b"hbm")
        for card in (one.card(0), other.card(1)):
            self.assertEqual(card.read_memory(0x1000, 4), bytes(4))
            self.assertEqual(card.read_registers(HBM_WINDOW, 3), bytes(3))

    def test_settings_and_a_topology_count(self):
        def first_dma(latency):
            sim = take_all(Simulation.of_case(ONE_WRITE + f"set pcie.latency={latency}\n"))
            return until(sim, lambda event: event.kind == Kind.DMA_READ).time_ps

        # The doorbell crosses PCIe one way, and the read the other.
        self.assertEqual(first_dma("2us") - first_dma("1us"), 2_000_000)
        with tempfile.TemporaryDirectory() as folder:
            topology = Path(folder, "three.toml")
            topology.write_text("cards = 3\n")
            sim = Simulation("gaudi3", topology, {"pcie.latency": "1 us", "rx.pause": False})
        self.assertEqual(sim.card(2).read_registers(FAULT, 1), b"\0")

    def test_mistakes_are_refused_by_name(self):
        sim, closed = Simulation(), Simulation()
        closed.close()
        sim.run(10)
        mistakes = {
            "did you mean 'gaudi2'": lambda: Simulation("gaudy2"),
            "did you mean 'pcie.latency_ns'": lambda: Simulation(settings={"pcie.latncy_ns": 1}),
            "cannot read nowhere": lambda: Simulation(topology="nowhere"),
            "the case:6": lambda: Simulation.of_case(ONE_WRITE + "jump\n"),
            "zero byte": lambda: Simulation.of_case(ONE_WRITE + "\0"),
            "no card 2, only 0 to 1": lambda: sim.card(2).reset(),
            "no port 24, only 0 to 23": lambda: sim.card(0).take_port(24),
            "-1 is not an unsigned number": lambda: sim.card(-1).reset(),
            "refuses an access of 3 bytes": lambda: sim.card(0).write_registers(FAULT, b"abc"),
            "cannot go back to 9 ps": lambda: sim.run(9),
            "at most 2": lambda: sim.run(2**63),
            "own_cards cannot be 0x4": lambda: Simulation.of_case(ONE_WRITE, [2]),
            "not one of the case's own_cards": lambda: sim.card(0).raise_interrupt(0),
            "no cards of its own": sim.idle,
            "no read of registers waits": lambda: sim.answer_register_read(b""),
            "limit of 4 MiB": lambda: Simulation.of_case(ONE_WRITE + " " * (4 << 20)),
            "closed": closed.run,
        }
        for cause, mistake in mistakes.items():
            with self.subTest(cause), self.assertRaisesRegex(hblsim.Error, cause):
                mistake()


if __name__ == "__main__":
    unittest.main()
