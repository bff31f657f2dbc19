from liftwatch.cli import program

raise SystemExit(program())
