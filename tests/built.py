"""Where the tests find the sources, and the build that $SLUICE_BUILD names."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("SLUICE_BUILD", ROOT / "build")).resolve()
COMMAND = BUILD / "bin/sluice"
