"""The command line. Its modules import the rest of Runfold inside each command, so that it starts quickly."""


def main() -> None:
    from runfold.cli.app import app

    app(prog_name="runfold")
