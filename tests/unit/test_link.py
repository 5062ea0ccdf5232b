"""The line between a daemon and a machine, over a broker that does its worst."""

import asyncio
import random
from dataclasses import replace

import pytest

from sagent.records.machines import MachineAway
from sagent.remote import handshake
from sagent.remote.invitation import Invitation
from sagent.remote.link import LARGEST_INLINE, Link

KEY = handshake.new_key()
DAEMONS = Invitation(
    name="box",
    space="s",
    servers=["tls://a:1"],
    secret=handshake.new_key(),
    daemon=handshake.public_of(KEY),
    own_key=KEY,
)
MACHINES = replace(Invitation.in_code(DAEMONS.code), own_key=handshake.new_key())


class Unruly:
    """It doubles, delays, damages and reflects."""

    def __init__(self, seed):
        self.chance, self.links, self.seen, self.parcels, self.loses = random.Random(seed), [], [], {}, 0

    async def post(self, message):
        self.seen.append(message)
        self.loses -= 1
        for sent in (message, message[:-1], self.chance.choice(self.seen)) if self.loses < 0 else ():
            for link in self.links:
                asyncio.get_running_loop().call_later(self.chance.random() / 200, link.take, sent)
        self.seen[-1:] = self.seen[-1:] * (self.loses < 0)

    async def leave(self, name, parcel):
        self.parcels[name] = parcel

    async def collect(self, name):
        return self.parcels.pop(name)


def connect(broker, patience=30):
    greeting = handshake.Greeting(MACHINES)
    welcome, cipher = handshake.welcome(DAEMONS, greeting.hello)
    broker.links = [Link("box", broker, each, patience) for each in (cipher, greeting.finish(welcome))]
    return broker.links


@pytest.mark.parametrize("seed", range(3))
async def test_each_call_is_served_once_and_nothing_of_an_earlier_connection_counts(seed):
    broker, served = Unruly(seed), []

    async def run(number, body):
        served.append(number)
        return len(body if isinstance(body, bytes) else body.read())

    for first in (0, 20):
        daemon, machine = connect(broker)
        machine.verbs["run"] = run
        sizes = [broker.chance.choice([0, 1, LARGEST_INLINE - 50, LARGEST_INLINE + 1]) for _ in range(20)]
        calls = (daemon.call("run", bytes(size), number=first + n) for n, size in enumerate(sizes))
        assert await asyncio.gather(*calls) == sizes
        await daemon.hang_up()
        await machine.ended.wait()

    assert sorted(served) == list(range(40))


async def test_a_lost_message_ends_the_connection():
    (broker := Unruly(0)).loses = 1
    daemon, _ = connect(broker, patience=0.1)

    with pytest.raises(MachineAway):
        await daemon.call("anything")


def test_only_the_daemons_signature_is_obeyed_and_only_the_code_is_let_in():
    greeting, stranger = handshake.Greeting(MACHINES), replace(MACHINES, secret=handshake.new_key())

    assert greeting.finish(handshake.welcome(MACHINES, greeting.hello)[0]) is None  # whoever else has the code
    assert greeting.finish(handshake.welcome(DAEMONS, handshake.Greeting(MACHINES).hello)[0]) is None
    assert handshake.greeter_of(DAEMONS, greeting.hello) == handshake.public_of(MACHINES.own_key)
    assert [handshake.greeter_of(DAEMONS, hello) for hello in (handshake.Greeting(stranger).hello, b"")] == [None, None]
