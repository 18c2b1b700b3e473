import sys

from artzoo.cli import main

sys.exit(main())
