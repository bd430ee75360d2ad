"""Makes the settings of whole trees what a file says. Items are never touched."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rq_prio.operations import configuring
from rq_prio.operations.address import Address
from rq_prio.operations.configuring import CHILDREN, FLOW, OWN, PROMISED, Change
from rq_prio.storage import settings
from rq_prio.storage.settings import Document
from rq_prio.storage.settings_file import Owner

_Documents = dict[tuple[str, str], Document]
_CHANGES_AT_ONCE = 25
UNSET: Any = object()


class Difference(NamedTuple):
    """One setting, with its values as `Queue.settings` gives them, or `UNSET`."""

    owner: Owner
    name: str
    old: Any
    new: Any


def by_tree(documents: Mapping[Owner, Document]) -> dict[str, _Documents]:
    """What each named tree should hold. Refuses guarantees that do not fit."""
    trees: dict[str, _Documents] = defaultdict(dict)
    for (queue, flow), document in documents.items():
        suffix = FLOW + flow if flow is not None else CHILDREN if queue.endswith(CHILDREN) else OWN
        trees[queue.partition(".")[0]][queue.removesuffix(CHILDREN), suffix] = document
    return {root: configuring.checked_as_whole(tree) for root, tree in trees.items()}


def _differences(change: Change) -> Iterator[Difference]:
    is_flow = change.suffix.startswith(FLOW)
    owner = Owner(change.path, change.suffix[1:]) if is_flow else Owner(change.path + change.suffix)
    kinds = settings.FLOW if is_flow else settings.QUEUE
    old, new = settings.decode(kinds, change.old), settings.decode(kinds, change.new)
    for name in kinds:
        if old.get(name, UNSET) != new.get(name, UNSET):
            yield Difference(owner, name, old.get(name, UNSET), new.get(name, UNSET))


async def _changes(root: Address[Any], wanted: _Documents) -> list[Change]:
    stored = await configuring.stored_documents(root)
    every = (Change(*name, stored.get(name, {}), wanted.get(name, {})) for name in sorted(stored | wanted))
    return [change for change in every if change.differing()]


async def apply(root: Address[Any], wanted: _Documents, *, dry_run: bool) -> list[Difference]:
    """Applies one tree of `by_tree`, and returns how it differed. An interrupted run is finished by the next."""
    changes = await _changes(root, wanted)
    differences = [each for change in changes if change.suffix != PROMISED for each in _differences(change)]
    while changes and not dry_run:
        for start in range(0, len(changes), _CHANGES_AT_ONCE):
            if not await configuring.write(root, changes[start : start + _CHANGES_AT_ONCE]):
                break
        # Someone else may have changed a setting meanwhile.
        changes = await _changes(root, wanted)
    return differences
