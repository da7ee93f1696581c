"""Features name their own keys and tables, in one store."""

from collections import Counter
from importlib import import_module
from pathlib import Path

import runfold
from runfold.stages.registry import FEATURES

PACKAGE = Path(runfold.__file__).parent


def test_no_two_features_share_a_name():
    paths = (path.relative_to(PACKAGE.parent).with_suffix("") for path in PACKAGE.glob("stages/*/*keys.py"))
    modules = [import_module(name) for name in (".".join(path.parts) for path in paths)]
    keys = [value for module in modules for name, value in vars(module).items() if name.isupper()]
    tables = ["t:" + table.name for feature in FEATURES for table in feature.tables]
    assert len(modules) > 2
    assert [name for name, count in Counter(keys + tables).items() if count > 1] == []
