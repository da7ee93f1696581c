"""Its tables, its share of each event and its stage of a round."""

from runfold.features.feature import Feature
from runfold.features.inventories.facets import InventoryFacet
from runfold.features.inventories.facts import PARTS, read_inventory

FEATURE = Feature((PARTS,), read_inventory, run_facets={"runfold_inventory": InventoryFacet})
