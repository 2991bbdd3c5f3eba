import sys

from ratio_gan.cli import main

sys.exit(main())
