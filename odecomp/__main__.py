"""`python -m odecomp` is the `odecomp` command."""

from odecomp.cli import main

if __name__ == "__main__":
    main(prog_name="odecomp")
