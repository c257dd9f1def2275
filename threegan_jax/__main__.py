import sys

from threegan_jax.cli import main

sys.exit(main())
