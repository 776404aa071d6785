"""Plays the stress case of a seed, over a cable that loses one frame in a hundred."""

import itertools
import random
import sys

import hblsim
from hblsim import Kind, Simulation


def is_pause(frame: bytes) -> bool:
    return frame[12:14] == b"\x88\x08"


def play(seed: int) -> hblsim.Event:
    chance = random.Random(seed)
    with Simulation.of_case(hblsim.generate_case(seed)) as sim:
        for card, port in itertools.product((0, 1), range(hblsim.PORTS)):
            sim.card(card).take_port(port)
        for event in sim.events():
            # A pause lasts until it is lifted and is never repeated, so it must not be lost.
            if event.kind == Kind.FRAME and (is_pause(event.data) or chance.random() > 0.01):
                sim.card(1 - event.card).send_frame(event.port, event.data)
        return event


if __name__ == "__main__":
    verdict = play(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
    print(verdict.kind.name, verdict.text)
    sys.exit(verdict.kind != Kind.CASE_PASSED)
