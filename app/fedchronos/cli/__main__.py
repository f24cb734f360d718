import sys

from fedchronos.cli.main import main

sys.exit(main())
