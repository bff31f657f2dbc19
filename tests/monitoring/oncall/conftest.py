import json
import subprocess

import pytest

from liftwatch.cli import main


@pytest.fixture(scope="session")
def provisioned(tmp_path_factory):
    """The folder that `liftwatch provision` writes by default."""
    folder = tmp_path_factory.mktemp("provisioned")
    assert main(["provision", str(folder)]) == 0
    return folder


@pytest.fixture
def evaluate(promtool, tmp_path):
    """Has `promtool` check what an expression gives, after series of one sample a minute."""

    def check(series, expression, expected, rule_files=(), at="5m"):
        samples = [{"labels": labels, "value": value} for labels, value in expected.items()]
        case = {
            "interval": "1m",
            "input_series": [{"series": name, "values": each} for name, each in series.items()],
            "promql_expr_test": [{"expr": expression, "eval_time": at, "exp_samples": samples}],
        }
        path = tmp_path / "case.yaml"
        path.write_text(json.dumps({"rule_files": rule_files, "tests": [case]}))
        done = subprocess.run([promtool, "test", "rules", path], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return check
