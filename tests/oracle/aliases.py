"""Which names are one dataset."""

from tests.oracle.events import DELETED, read_name


def canonical_names(mentions):
    """Every name that an event or a symlink mentions, mapped to its canonical name. Mentions are in time order."""
    declared = {mention.name: [] for mention in mentions}
    for mention in mentions:
        facet = mention.facets.get("symlinks")
        if facet is DELETED:
            declared[mention.name] = []
        elif facet:
            for identifier in facet["identifiers"]:
                declared.setdefault(read_name(identifier), [])
                declared[mention.name].append((read_name(identifier), identifier.get("type")))

    groups = {name: {name} for name in declared}
    for name, links in declared.items():
        for other, _ in links:
            joined = groups[name] | groups[other]
            groups.update(dict.fromkeys(joined, joined))

    typed = {link for links in declared.values() for link in links}

    def preference(name):
        return 0 if (name, "TABLE") in typed else 2 if (name, "LOCATION") in typed else 1, name

    return {name: min(group, key=preference) for name, group in groups.items()}
