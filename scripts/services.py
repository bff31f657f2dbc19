"""Start or stop a local Kafka and Redis that outlive this command, on their usual ports."""

import argparse
import sys
from pathlib import Path

from scripts.programs import SetupError
from scripts.servers import Kafka, Redis, Server
from scripts.servers.process import is_free

STATE = Path(__file__).resolve().parents[1] / ".services"


def start(server: Server) -> str:
    if server.running and is_free(server.port):
        raise SetupError(f"{server.name} is running, but not on {server.address}; stop it first")
    if server.running:
        return f"is already running on {server.address}"
    server.install()
    server.start(detached=True)
    return f"is running on {server.address}"


def stop(server: Server) -> str:
    if not server.running:
        return "is not running"
    server.stop()
    return "has stopped"


def main(arguments: list[str] | None = None) -> None:
    actions = {"start": start, "stop": stop}
    parser = argparse.ArgumentParser(prog="python3 -m scripts.services", description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("--state", type=Path, default=STATE, help="folder for data, logs and pids")
    parser.add_argument("--kafka-port", type=int, default=9092)
    parser.add_argument("--redis-port", type=int, default=6379)
    options = parser.parse_args(arguments)
    servers = (
        Redis(options.state / "redis", options.redis_port),
        Kafka(options.state / "kafka", options.kafka_port),
    )
    try:
        for server in servers:
            print(server.name, actions[options.action](server), flush=True)
    except SetupError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
