"""`python -m q8mm` is the `q8mm` command."""

from q8mm.commands.main import main

if __name__ == "__main__":
    raise SystemExit(main())
