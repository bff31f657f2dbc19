"""`liftwatch retire`."""

from __future__ import annotations

import argparse
import sys

from liftwatch.cli.options import add_config, add_json
from liftwatch.cli.output import print_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("experiment")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from liftwatch.config import load_config
    from liftwatch.monitoring.alerts.drift import REFERENCES
    from liftwatch.monitoring.alerts.ledger import LEDGERS
    from liftwatch.servers.records import open_records
    from liftwatch.service.deployment import DEPLOYMENTS, LIVE, live_deployment
    from liftwatch.service.reading import read_view
    from liftwatch.validation import CHALLENGERS, VALIDATIONS

    config, name = load_config(arguments.config), arguments.experiment
    records = open_records(config)
    live = live_deployment(config, records)
    live.retiring(name)  # refuses, before anything is printed or dropped
    document = read_view(config).document
    print_results(
        document | {"experiments": {name: document["experiments"][name]}}, as_json=arguments.json
    )
    DEPLOYMENTS.update(records, LIVE, lambda stored: (stored or live).retiring(name))
    for kind in (LEDGERS, REFERENCES, VALIDATIONS, CHALLENGERS):
        kind.put(records, name, None)
    print(
        f"Retired {name}. Those were its last results; it can now leave the config.",
        file=sys.stderr,
    )
    return 0
