"""The real worker, with no opinion vectors and so no signals. Usage: --port N"""

import sys

from mimawari.cli import main
from mimawari.scoring import scorer

if __name__ == "__main__":
    scorer.packed = lambda opinions: [b""] * len(opinions)
    sys.argv.insert(1, "worker")
    main()
