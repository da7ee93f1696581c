"""Its tables, its share of each event and its stage of a round."""

from runfold.features.feature import Feature
from runfold.features.journals.facets import JournalFacet
from runfold.features.journals.facts import JOURNAL_PAGES, read_journal
from runfold.features.journals.replay import derive_journals

FEATURE = Feature((JOURNAL_PAGES,), read_journal, derive_journals, {"runfold_journal": JournalFacet})
