"""A PostgreSQL server of the tests' own, which opens no port."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


class Server:
    def __init__(self, programs, folder, user):
        self.programs, self.folder, self.user = programs, folder, user
        self.url = f"postgresql+psycopg://test@/postgres?host={folder}"

    def run(self, program, *arguments, script=None):
        done = subprocess.run(
            [self.programs / program, *arguments],
            input=script,
            capture_output=True,
            encoding="utf-8",
            user=self.user,
            cwd=self.folder,
            env={"PGDATA": f"{self.folder}/data", "PGCLIENTENCODING": "UTF8"},
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def __call__(self, sql):
        """Run a script, and return its rows as CSV."""
        login = ["-h", self.folder, "-Utest", "-dpostgres"]
        return self.run("psql", *login, "-Xqt", "--csv", "-vON_ERROR_STOP=1", script=sql)


@contextmanager
def started():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if not found[-1]:
        pytest.skip("PostgreSQL is not installed.")
    # Not under pytest's folder, which no other user may enter and is too deep for a socket.
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        server = Server(Path(found[-1]).resolve().parent, folder, user)
        settings = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "-Utest"]
        server.run("initdb", *settings)
        server.run("pg_ctl", "start", "-l", "log", "-o", f"-F -k {folder} -c listen_addresses=''")
        try:
            yield server
        finally:
            server.run("pg_ctl", "stop", "-m", "immediate")
