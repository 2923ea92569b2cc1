"""Commands run in this process."""

from typer.testing import CliRunner

from scope_daemon.cli import app


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
