"""Real producers against Runfold, which `scripts/live` runs. No part of CI."""
