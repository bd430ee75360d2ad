"""Reading and changing the settings of queues and flows."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rq_prio import units
from rq_prio.operations.address import Address
from rq_prio.storage import names, settings
from rq_prio.storage.settings import Document

# What follows the path in the name of a document: see lua/write_settings.lua.
OWN, CHILDREN, FLOW, PROMISED = "", ".*", "\0", "\2"
_SCHEDULED = frozenset({"order", "rate", "max", "guaranteed", "weight"})


class Change(NamedTuple):
    path: str
    suffix: str
    old: Document
    new: Document

    def differing(self) -> set[str]:
        """Compared as text, since a limit of 0 is equal to the False that stands for no limit."""
        return {name for name in self.old | self.new if repr(self.old.get(name)) != repr(self.new.get(name))}


def _text(document: Document) -> str:
    return json.dumps(document, sort_keys=True, separators=(",", ":")) if document else ""


def _sweep(change: Change) -> str:
    """What has to be ranked anew."""
    differing = change.differing()
    if not differing or change.suffix == PROMISED:
        return ""
    if change.suffix.startswith(FLOW):
        return "lanes" if change.suffix == FLOW + "*" else "below"
    return "lanes" if "order" in differing else "nodes" if differing & _SCHEDULED else ""


def _needs_scheduler(change: Change) -> bool:
    return change.suffix.startswith(FLOW) or (change.suffix != PROMISED and bool(_SCHEDULED & change.new.keys()))


async def write(address: Address[Any], changes: Sequence[Change]) -> bool:
    """Makes all of the changes and returns once they are in force, or none if a document is no longer `old`."""
    arguments = [
        part
        for change in changes
        for part in (change.path, change.suffix, _text(change.old), _text(change.new), _sweep(change))
    ]
    scheduled = int(any(map(_needs_scheduler, changes)))
    status, _ = await address.finish("write_settings", scheduled, *arguments, durable=True)
    if status == b"ok" and any(arguments[4::5]):
        await address.finish("catch_up")
    return bool(status == b"ok")


async def _read(
    address: Address[Any], document_names: Iterable[str], whose: str = "queue", flow: str = ""
) -> tuple[Document, dict[str, Document]]:
    """The settings in force, and the named documents."""
    wanted = list(document_names)
    _, in_force, documents = await address.finish("read_settings", whose, flow, *wanted)
    return json.loads(in_force), {name: json.loads(text or "{}") for name, text in zip(wanted, documents, strict=True)}


async def stored_documents(address: Address[Any]) -> dict[tuple[str, str], Document]:
    """Every document of the subtree, by path and suffix."""
    found, reply = {}, [b"more", b""]
    while reply[0] == b"more":
        reply = await address.finish("list_settings", reply[1])
        rows: Any = iter(reply[2])
        for path, suffix, text in zip(rows, rows, rows, strict=True):
            found[path.decode(), suffix.decode()] = json.loads(text)
    return found


def _lineage(path: str) -> list[str]:
    """The path and then its ancestors."""
    return [path.rsplit(".", levels)[0] for levels in range(path.count(".") + 1)]


def _guaranteed(document: Document) -> Counter[str]:
    return Counter(units.text_to_units(document.get("guaranteed") or ""))


def _check_under(documents: Mapping[str, Document], whose: str, guaranteed: Mapping[str, int], path: str) -> None:
    for above in _lineage(path):
        in_force = documents.get(above.rpartition(".")[0] + CHILDREN, {}) | documents.get(above, {})
        settings.check_guarantees(whose, guaranteed, above, in_force.get("max"))


def _check_guarantees(documents: Mapping[str, Document], path: str, suffix: str) -> None:
    """Refuses a document whose guarantees pass a max on the way to the root. `documents` are by path + suffix."""
    document = documents[path + suffix]
    if suffix == PROMISED:
        _check_under(documents, f"the children of {path}", document, path)
    elif suffix == CHILDREN:
        settings.check_guarantees(path + CHILDREN, _guaranteed(document), path + CHILDREN, document.get("max"))
        _check_under(documents, f"each child of {path}", _guaranteed(document), path)
    elif suffix == OWN:
        _check_under(documents, path, _guaranteed(document), path)


def _guarantee_changes(documents: Mapping[str, Document], change: Change) -> list[Change]:
    """Checks the guarantees round a change. Returns the new sum for the parent, and the documents relied on."""
    path, changes = change.path, []
    if change.suffix == OWN:
        changes.append(Change(path, PROMISED, documents[path + PROMISED], documents[path + PROMISED]))
        if parent := path.rpartition(".")[0]:
            old_sum = documents[parent + PROMISED]
            new_sum = dict(Counter(old_sum) - _guaranteed(change.old) + _guaranteed(change.new))
            changes += [
                Change(parent, PROMISED, old_sum, new_sum),
                Change(parent, OWN, documents[parent], documents[parent]),
            ]
    after = {**documents, **{each.path + each.suffix: each.new for each in (change, *changes)}}
    for each in (change, *changes):
        _check_guarantees(after, each.path, each.suffix)
    return changes


def checked_as_whole(documents: Mapping[tuple[str, str], Document]) -> dict[tuple[str, str], Document]:
    """All the documents of some trees, checked against each other and with the sums of their guarantees."""
    whole = dict(documents)
    for (path, suffix), document in documents.items():
        if suffix == OWN and (parent := path.rpartition(".")[0]):
            whole[parent, PROMISED] = dict(Counter(whole.get((parent, PROMISED))) + _guaranteed(document))
    by_name = {path + suffix: document for (path, suffix), document in whole.items()}
    for path, suffix in whole:
        _check_guarantees(by_name, path, suffix)
    return whole


async def _revise(address: Address[Any], suffix: str, given: Document, unset: Sequence[str]) -> None:
    path = address.path
    has_quotas = not suffix.startswith(FLOW) and bool({"max", "guaranteed"} & {*given, *unset})
    related = [above + end for above in _lineage(path) for end in (OWN, CHILDREN, PROMISED)] if has_quotas else []
    while True:
        _, documents = await _read(address, [path + suffix, *related])
        old = documents[path + suffix]
        change = Change(path, suffix, old, settings.without(old, unset) | given)
        if not change.differing():
            return
        if await write(address, [change, *(_guarantee_changes(documents, change) if has_quotas else [])]):
            return


async def configure(address: Address[Any], given: Mapping[str, Any], unset: Sequence[str] = ()) -> None:
    settings.check_names(settings.QUEUE, unset)
    suffix = CHILDREN if address.means_children else OWN
    await _revise(address.at(address.path), suffix, settings.encode(settings.QUEUE, given), unset)


async def set_flow(address: Address[Any], name: str, given: Mapping[str, Any], unset: Sequence[str] = ()) -> None:
    names.encode_flow(name)
    settings.check_names(settings.FLOW, unset)
    await _revise(address, FLOW + name, settings.encode(settings.FLOW, given), unset)


async def queue_settings(address: Address[Any]) -> dict[str, Any]:
    in_force, _ = await _read(address.at(address.path), (), "child" if address.means_children else "queue")
    return settings.decode(settings.QUEUE, in_force, with_defaults=True)


async def flow_settings(address: Address[Any], name: str) -> dict[str, Any]:
    names.encode_flow(name)
    return settings.decode(settings.FLOW, (await _read(address, (), "flow", name))[0], with_defaults=True)


async def forget(address: Address[Any], recursive: bool) -> None:
    """Removes the queue's settings, and with `recursive` those of everything below it."""
    documents = await stored_documents(address)
    for path, suffix in sorted(documents, reverse=True):
        if suffix != PROMISED and (recursive or path == address.path):
            await _revise(address.at(path), suffix, {}, [*settings.QUEUE, *settings.FLOW])
