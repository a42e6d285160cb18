"""The `tonnage` command, which the package carries."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = str(Path(__file__).parent / "bin" / "tonnage")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
