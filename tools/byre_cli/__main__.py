import sys

from byre_cli.main import main

sys.exit(main())
