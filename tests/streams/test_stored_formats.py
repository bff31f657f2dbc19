"""What a release stored must open in every later one.

`stored/format-2.msgpack` was written by `stored_now`, half-way through a run. Never write it
again: when a format changes, raise its version, add a migration, and add a file beside this one.
"""

from pathlib import Path

import msgspec

from liftwatch.streams.keys import Space, key_of
from liftwatch.streams.state.store import Memory, MemoryStore, Shelf
from tests.support.oracle import brute_force, totals
from tests.support.pipeline import Pipeline
from tests.support.story import SOURCES, day
from tests.support.traffic import EXPERIMENTS, heartbeats, traffic

CONFIG = {"sources": SOURCES, "experiments": EXPERIMENTS}
TOPICS = {"assignments": 1, "outcomes": 1}


def stored_now():
    """A partition's state, an envelope that it has yet to apply, and the events behind both."""
    assignments, outcomes = traffic(11, units=15, count=60, days=16)
    memory = Memory()
    pipeline = Pipeline(CONFIG, TOPICS, open_store=lambda _: MemoryStore(memory))
    pipeline.produce("assignments", assignments)
    pipeline.produce("outcomes", outcomes[:-10])
    pipeline.run()
    pipeline.produce("outcomes", outcomes[-10:])
    pipeline.route()
    stored = {"checkpoint": memory.checkpoint, "shelves": memory.shelves}
    stored |= {"routed": pipeline.routed, "assignments": assignments, "outcomes": outcomes}
    return msgspec.msgpack.encode(stored)


def test_a_run_stored_in_format_2_goes_on_to_the_right_totals():
    stored = msgspec.msgpack.decode(
        (Path(__file__).parent / "stored/format-2.msgpack").read_bytes()
    )
    memory = Memory()
    memory.checkpoint = stored["checkpoint"]
    memory.shelves = {Shelf(name): values for name, values in stored["shelves"].items()}
    pipeline = Pipeline(CONFIG, TOPICS, open_store=lambda _: MemoryStore(memory))
    pipeline.routed = stored["routed"]
    pipeline.wall_clock += 100
    # Everything is read again, and one event is repeated, which only the stored ids can tell.
    repeat = next(each for each in reversed(stored["outcomes"][:-10]) if "event_id" in each)
    outcomes = [*stored["outcomes"], repeat, *heartbeats(41)]
    pipeline.produce("assignments", stored["assignments"])
    pipeline.produce("outcomes", outcomes)
    pipeline.run()
    expected, _ = brute_force(EXPERIMENTS, stored["assignments"], outcomes, day(40))
    assert totals(pipeline.results()) == expected


def test_unit_keys_never_change():
    assert key_of("customer-1", Space.UNIT) == 6481486333410160988
