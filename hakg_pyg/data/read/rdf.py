"""Graphs in N-Triples and Turtle."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.facts import FactReader
from hakg_pyg.data.read.files import ending, one_line, read_text
from hakg_pyg.data.read.records import Records, Triples
from hakg_pyg.errors import HAKGError

RDF_FORMATS = {".nt": "nt", ".ttl": "turtle"}
_BASE = "relative:/"  # or else ids would depend on where the file is
_LABELS = re.compile(r".*(rdf-schema#label|skos/core#prefLabel|schema\.org/name|foaf/0\.1/name)")


def add_rdf(records: Records, facts: FactReader, path: Path) -> set[str]:
    """Adds a graph, and returns the ids that it speaks of.

    Labels become names, and other literals are read like the cells of an item table.
    """
    try:
        import rdflib
    except ImportError:
        raise HAKGError(f"reading {path} needs rdflib: pip install rdflib") from None

    statements, prefixes = _parse(path, facts.options.encoding)
    nodes = {node: None for head, _, tail in statements for node in (head, tail)}
    iris = [str(node) for node in nodes if isinstance(node, rdflib.URIRef)]
    ids = _entity_ids(iris, prefixes, records.all_items() | records.earlier_items)
    blanks = [str(node) for node in nodes if isinstance(node, rdflib.BNode)]
    ids |= {blank: f"_:{path.name}:{number}" for number, blank in enumerate(blanks)}
    for iri in iris:
        records.entity_names.setdefault(ids[iri], readable(iri))

    links: dict[str, list[str]] = {"heads": [], "relations": [], "tails": []}
    labels = []
    for head, relation, tail in statements:
        if not isinstance(tail, rdflib.Literal):
            links["heads"].append(ids[str(head)])
            links["relations"].append(str(relation))
            links["tails"].append(ids[str(tail)])
        elif _LABELS.fullmatch(relation):
            is_preferred = (tail.language or "en").startswith("en")
            labels.append((is_preferred, " ".join(tail.split()), ids[str(head)]))
        else:
            facts.add(readable(str(relation)), [ids[str(head)]], [tail.strip()], is_chosen=False)
    records.entity_names.update((entity, label) for _, label, entity in sorted(labels))
    records.relation_names.update((iri, readable(iri)) for iri in set(links["relations"]))
    if links["heads"] or not statements:
        triples = Triples(**{name: Coded.of(cells) for name, cells in links.items()})
        records.add_triples(triples, str(path))
    return set(ids.values())


def readable(name: str) -> str:
    """The last part of an IRI, as words. After DBpedia's ``resource/`` a slash is part of it."""
    if iri := re.fullmatch(r"<?(?:https?://|relative:)(?:[^/]+/resource/|.*[/#])([^>]+)>?", name):
        return unquote(iri[1]).replace("_", " ")
    return name


def _parse(path: Path, encoding: str) -> tuple[list[Any], dict[str, str]]:
    """The statements in the file's order, which numbers its blank nodes, and its prefixes."""
    import rdflib

    statements = []

    class Collector(rdflib.Graph):
        def add(self, triple: Any) -> "Collector":
            statements.append(triple)
            return self

    text = read_text(path, encoding)
    graph = Collector(bind_namespaces="none")
    try:
        graph.parse(data=text, format=RDF_FORMATS[ending(path)], publicID=_BASE)
    except Exception as error:  # the parsers also fail by assertions and index errors
        raise HAKGError(f"{path}{_failure(error, text, len(statements))}") from None
    return statements, {prefix: str(namespace) for prefix, namespace in graph.namespaces()}


def _failure(error: Exception, text: str, parsed: int) -> str:
    message = one_line(error)
    if turtle := re.search(r"at line (\d+) of .*?Bad syntax \((.*?)\) at", message):
        return f", line {turtle[1]}: {turtle[2]}"
    if message.startswith("Invalid line"):  # N-Triples has one statement on each line
        lines = enumerate(text.split("\n"), 1)
        filled = [number for number, line in lines if line.strip()[:1] not in ("", "#")]
        return f", line {filled[parsed]}: not a statement in N-Triples"
    return f": not valid RDF after {parsed:,} statements; is one left unfinished?"


def _entity_ids(iris: list[str], prefixes: dict[str, str], items: set[str]) -> dict[str, str]:
    """An IRI is its own id, unless the interactions call it by a prefixed name or its last part."""
    ids = {}
    by_namespace: dict[str, dict[str, str]] = defaultdict(dict)
    for iri in iris:
        spellings = [iri, f"<{iri}>"]
        spellings += [
            f"{prefix}:{iri.removeprefix(namespace)}"
            for prefix, namespace in prefixes.items()
            if iri.startswith(namespace)
        ]
        ids[iri] = next((spelling for spelling in spellings if spelling in items), iri)
        last_part = re.split(r"[/#:]", iri)[-1]
        if unquote(last_part) in items:
            by_namespace[iri.removesuffix(last_part)][iri] = unquote(last_part)
    # Only in one namespace, since film/7 and person/7 are not the same.
    sizes = Counter({namespace: len(found) for namespace, found in by_namespace.items()})
    for namespace, _ in sizes.most_common(1):
        ids |= by_namespace[namespace]
    return ids
