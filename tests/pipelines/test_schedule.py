"""The cron line and the Airflow DAG in deploy/."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from serving.desk import applicants

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")

DEPLOY = Path(__file__).parents[2] / "deploy"
AIRFLOW = os.environ.get("FAIR_SSL_AIRFLOW")


@pytest.mark.parametrize(
    ("job", "said", "code", "is_mailed"),
    [
        ("retrain", "Version 2 is promoted", 0, False),
        ("retrain", "To use it, run `fair-ssl promote 2`.", 0, True),
        ("retrain", "Error: The file is empty.", 2, True),
        ("monitor", "Counted 500 rows as batch 2.", 0, False),
        ("monitor", "Counted 500 rows as batch 2. ALARM.", 3, True),
        ("monitor", "today.csv was counted before", 0, True),
    ],
)
def test_a_cron_line_prints_only_when_a_person_is_needed(job, said, code, is_mailed, tmp_path):
    workspace, verb = tmp_path / "my workspace", "run" if job == "retrain" else "monitor"
    workspace.mkdir()
    for name, own in {"kedro": "retrain", "fair-ssl": "monitor"}.items():
        words, status = (said, code) if own == job else ("Counted", 0)
        (tmp_path / name).write_text(
            "#!/bin/sh\necho $1 >> order\n"
            f"echo '{words}' \"$1 in $PWD on $MLFLOW_TRACKING_URI\" >&2\nexit {status}\n"
        )
        (tmp_path / name).chmod(0o755)
    (line,) = (each for each in (DEPLOY / "crontab").read_text().splitlines() if each[0] != "#")
    line = line.split(maxsplit=5)[5]
    line = line.replace("/srv/workspace", str(workspace)).replace("/srv/venv/bin", str(tmp_path))
    line = line.replace('URI=""', 'URI="sqlite:///team.db"')
    mail = subprocess.check_output(["/bin/sh", "-c", line], env={"PATH": os.defpath}, text=True)
    log = (workspace / f"{job}.log").read_text()
    assert log == f"{said} {verb} in {workspace} on sqlite:///team.db\n"
    assert mail == (log if is_mailed else "")
    assert (workspace / "order").read_text().split() == ["monitor", "run"]


@pytest.mark.skipif(not AIRFLOW, reason="set FAIR_SSL_AIRFLOW to the path of an `airflow` program")
def test_the_dags_monitor_and_retrain_under_airflow_and_fail_with_the_run(desk, tmp_path):
    env = os.environ | {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(DEPLOY),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_VAR_FAIR_SSL_WORKSPACE": str(desk.root),
        "AIRFLOW_VAR_FAIR_SSL_EXPORT": "new.csv",
        "AIRFLOW_VAR_FAIR_SSL_KEDRO": str(Path(sys.executable).with_name("kedro")),
    }

    def airflow(*words):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run([AIRFLOW, *words], env=env, cwd=tmp_path, text=True, **streams)

    assert airflow("db", "migrate").returncode == 0
    desk.write(applicants())
    good = airflow("dags", "test", "fair_ssl_retrain")
    assert good.returncode == 0, good.stdout
    assert good.stdout.index("Counted 200 rows") < good.stdout.index("is promoted")
    assert desk.aliases["champion"] == 2

    (desk.root / "table.csv").write_text("")
    bad = airflow("dags", "test", "fair_ssl_retrain")
    assert bad.returncode != 0 and "The file is empty" in bad.stdout
