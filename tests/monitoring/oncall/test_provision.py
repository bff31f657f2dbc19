import stat
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from liftwatch.cli import main
from liftwatch.config import load_config, parse_config
from liftwatch.demo import shop
from liftwatch.monitoring.oncall.files import ALERTMANAGER, DASHBOARDS, DATASOURCE, PROVIDER, RULES

ROOT = Path(__file__).resolve().parents[3]


def read(path):
    return YAML(typ="safe").load(path)


def texts(folder):
    return {path: path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_compose_finds_what_it_mounts(tmp_path):
    services = read(ROOT / "docker-compose.yml")["services"]
    command, mount, *options = services["provision"]["command"]

    assert main([command, str(tmp_path), *options]) == 0

    paths = [
        *read(ROOT / "deploy" / "prometheus.yaml")["rule_files"],
        services["alertmanager"]["command"][0].partition("=")[2],
        services["grafana"]["environment"]["GF_PATHS_PROVISIONING"],
    ]
    assert all((tmp_path / Path(path).relative_to(mount)).exists() for path in paths)
    assert all(path.stat().st_mode & stat.S_IROTH for path in texts(tmp_path))
    assert read(tmp_path / DATASOURCE)["datasources"][0]["url"] == "http://prometheus:9090"
    assert read(tmp_path / PROVIDER)["providers"][0]["options"]["path"] == str(
        tmp_path / DASHBOARDS
    )
    assert not any(
        "policies" in text for path, text in texts(tmp_path / "grafana/provisioning").items()
    )


def test_the_deployed_experiment_is_the_shops():
    deployed = load_config(ROOT / "deploy" / "liftwatch.yaml")
    shops = parse_config({"experiments": {"coupon": shop.EXPERIMENT}})
    assert deployed.experiments == shops.experiments


def test_a_second_run_leaves_nothing_of_the_first(tmp_path):
    main(["provision", str(tmp_path)])
    options = {
        "--datasource-uid": "ours",
        "--grafana-url": "https://grafana.example/",
        "--liftwatch-url": "https://tools.example/liftwatch/",
        "--runbook-url": "https://wiki.example/runbooks",
    }

    main(["provision", str(tmp_path), *(word for pair in options.items() for word in pair)])

    written = "".join(texts(tmp_path / "grafana").values()) + (tmp_path / RULES).read_text()
    assert "liftwatch-prometheus" not in written
    assert "127.0.0.1" not in (tmp_path / RULES).read_text()
    assert "https://grafana.example/d/liftwatch-experiment?" in written
    assert "https://wiki.example/runbooks/CannotSee.md" in written


def test_a_webhook_is_kept_from_other_users_and_from_the_output(tmp_path, capsys):
    main(["provision", str(tmp_path), "--page-webhook", "https://pager.example/s3cret"])

    assert [path for path, text in texts(tmp_path).items() if "s3cret" in text] == [
        tmp_path / ALERTMANAGER
    ]
    assert stat.S_IMODE((tmp_path / ALERTMANAGER).stat().st_mode) == 0o600
    assert "s3cret" not in capsys.readouterr().out


def test_a_second_run_does_not_drop_the_pager(tmp_path, capsys):
    main(["provision", str(tmp_path), "--page-webhook", "https://pager.example/s3cret"])
    before = texts(tmp_path)

    assert main(["provision", str(tmp_path), "--job", "bank"]) == 2

    assert "give --page-webhook again" in capsys.readouterr().err
    assert texts(tmp_path) == before
    assert main(["provision", str(tmp_path), "--page-webhook", "https://pager.example/new"]) == 0


def test_a_companys_own_alertmanager_config_is_not_replaced(tmp_path, capsys):
    own = tmp_path / ALERTMANAGER
    own.parent.mkdir()
    own.write_text("route: {receiver: us}\n")

    assert main(["provision", str(tmp_path)]) == 2

    assert "was not written by liftwatch" in capsys.readouterr().err
    assert texts(tmp_path) == {own: "route: {receiver: us}\n"}


def test_a_file_in_the_folders_place_is_named(tmp_path, capsys):
    (tmp_path / "taken").touch()
    assert main(["provision", str(tmp_path / "taken")]) == 2
    assert "cannot write to" in capsys.readouterr().err


@pytest.mark.parametrize(
    "option",
    [
        ["--job", 'a"b'],
        ["--grafana-url", "grafana.example"],
        ["--grafana-url", "https://admin:s3cret@grafana.example"],
        ["--liftwatch-url", "https://tools.example/{{ .x }}"],
        ["--page-webhook", "s3cret"],
        ["--blind-after", "soon"],
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(tmp_path, capsys, option):
    with pytest.raises(SystemExit, match="2"):
        main(["provision", str(tmp_path), *option])

    error = capsys.readouterr().err
    assert f"argument {option[0]}:" in error
    assert "s3cret" not in error
    assert not texts(tmp_path)
