"""Work on the store as a whole: replay, ageing, retention and migrations."""
