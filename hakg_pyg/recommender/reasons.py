"""A reason that a customer can read, for each item of a list."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from hakg_pyg.data import find_relation
from hakg_pyg.data.lookup import tree_of
from hakg_pyg.data.read.cells import number_text
from hakg_pyg.data.tree import STEP
from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender.catalogue import Catalogue
from hakg_pyg.recommender.ids import Many, listed
from hakg_pyg.scorers import Histories, Mixture

LONGEST = 140  # letters of a reason
_LONGEST_WORDING = 100  # so that there is room for a name
_LONGEST_NAME = 70
_SHORTEST_NAME = 30  # a fact is left out sooner than a name is cut further
_SHARES_AT_A_TIME = 2**20
_COMMONEST_SHARE = 0.5  # of the items: a fact that more of them have is no reason
_BLANK = re.compile(r"\{(\w*)\}")
_LIKED = "Because you liked {item}"
_IN_BASKET = "Goes with {item}"
_NO_LABELS = re.compile(r"(key)?words?|tokens?|.*(price|cost|margin|stock|wiki ?link).*")
_NO_VALUES = {"true", "false", "yes", "no", "other", "unknown", "none", "(no genres listed)"}


@dataclass(frozen=True, kw_only=True)
class Wording:
    """A shop's own sentences for reasons, and what they may not mention.

    Args:
        liked: The reason that names the user's ``{item}``.
        basket: Takes its place in a list that completes a basket.
        shared: The same with a fact that both items have, as its ``{relation}`` and ``{value}``.
        by_relation: Sentences in place of ``shared``, such as ``{"brand": "More from {value}"}``.
        again: For an item that is listed because the user has had it.
        popular: For someone with no history.
        different: For an item that nothing in the history speaks for.
        without_facts: Relations such as ``"supplier"``, and values such as ``"category:Gifts"``
            with all that is below them.
        without_items: Items that are never given as a reason. Postage and the like never are.
    """

    liked: str = _LIKED
    basket: str = _IN_BASKET
    shared: str | None = None
    by_relation: Mapping[str, str] = field(default_factory=dict)
    again: str = "You bought this before"
    popular: str = "Popular now"
    different: str = "Something different"
    without_facts: Many = ()
    without_items: Many = ()

    def __post_init__(self) -> None:
        with_facts = [self.shared or "", *self.by_relation.values()]
        sentences = [(own, ["item"]) for own in (self.liked, self.basket, self.again)]
        sentences += [(self.popular, []), (self.different, [])]
        sentences += [(own, ["item", "relation", "value"]) for own in with_facts]
        for sentence, allowed in sentences:
            blanks = _BLANK.findall(sentence)
            if set(blanks).difference(allowed) or blanks.count("item") > 1:
                names = ", ".join(f"{{{blank}}}" for blank in allowed) or "none"
                raise HAKGError(f"{sentence!r} has a blank too many. It may have: {names}.")
            if len(sentence) > _LONGEST_WORDING:
                raise HAKGError(f"{sentence!r} is over {_LONGEST_WORDING} characters long.")


class Reasons(NamedTuple):
    """For each listed item, the id of the user's item that is its reason, and a sentence."""

    because: list[str]
    reason: list[str]


class Reasoner:
    """Gives the reasons for a catalogue's lists.

    Args:
        catalogue: The names and the facts.
        wording: ``True`` stands for the usual one.
        is_basket: Whether a history is what a basket holds, and not what someone has liked.
    """

    def __init__(self, catalogue: Catalogue, wording: Wording | bool, is_basket: bool) -> None:
        self.catalogue = catalogue
        self.wording = wording = wording if isinstance(wording, Wording) else Wording()
        self._naming = wording.basket if is_basket else wording.liked
        data = catalogue.data
        self._sentences = {
            find_relation(data, label): own for label, own in wording.by_relation.items()
        }
        self._hidden_items = [catalogue.one(item) for item in listed(wording.without_items)]
        self._hidden_items += catalogue.charges
        self._hidden_relations = set()
        self._hidden_entities = set()
        for fact in map(str, listed(wording.without_facts)):
            label, value = catalogue.split_fact(fact)
            if value:
                self._hidden_entities.update(catalogue.entities_under(label, value))
            else:
                self._hidden_relations.add(find_relation(data, label))

    def reasons_for(self, mixture: Mixture, history: Histories, items: np.ndarray) -> Reasons:
        """Name the history's item that adds the most to each score, and a fact that they share.

        Args:
            mixture: What scored the items.
            history: One history.
            items: The listed items.
        """
        wording = self.wording
        reasons = Reasons([], [])
        sources = self._largest_sources(mixture, history, items)
        for source, item in zip(sources, items.tolist(), strict=True):
            if source < 0:
                reasons.because.append("")
                reasons.reason.append(wording.different if len(history.items) else wording.popular)
                continue
            name = _tidy(self.catalogue.names[source])
            reason = self._with_fact(source, item, name) if source != item else ""
            plain = wording.again if source == item else self._naming
            reasons.because.append(self.catalogue.ids[source])
            reasons.reason.append(reason or _filled(plain, name))
        return reasons

    def _largest_sources(
        self, mixture: Mixture, history: Histories, items: np.ndarray
    ) -> list[int]:
        """For each item, the history's item that adds the most, or -1 if none adds anything."""
        own = history.items.numpy()
        if len(own) == 0:
            return [-1] * len(items)
        sources = []
        step = max(_SHARES_AT_A_TIME // len(own), 1)
        for start in range(0, len(items), step):
            block = items[start : start + step]
            shares = mixture.shares(history, torch.from_numpy(block)).numpy()
            if self._hidden_items:  # which may still be their own reason
                shares[np.isin(own, self._hidden_items)[:, None] & (own[:, None] != block)] = 0
            sources += np.where(shares.max(0) > 0, own[shares.argmax(0)], -1).tolist()
        return sources

    def _with_fact(self, source: int, item: int, name: str) -> str:
        """A sentence on the rarest fact that both items have and that can be read, if any."""
        catalogue = self.catalogue
        tree = tree_of(catalogue.data)
        shared = catalogue.shared_facts(source, item)
        for count, relation, entity in sorted(
            shared, key=lambda own: (own[0], -tree.depth(own[2]))
        ):
            if count > max(_COMMONEST_SHARE * len(catalogue), 2):
                break
            forward = relation % catalogue.first_inverse
            if forward in self._hidden_relations or entity in self._hidden_entities:
                continue
            # Of a path such as film.film.directed_by, the last step says it.
            label = re.split(r"[./#]", catalogue.relation_name(relation))[-1]
            label = re.sub(r"_id$", "", label).replace("_", " ")
            value = self._readable(forward, entity)
            if value and (forward in self._sentences or not _NO_LABELS.fullmatch(label.lower())):
                sentence = self._sentences.get(forward) or self._shared(label, relation != forward)
                if reason := _filled(sentence, name, label, value):
                    return reason
        return ""

    def _readable(self, relation: int, entity: int) -> str:
        """What a customer would call a fact's value. A bin, a number or a code has no such name."""
        data = self.catalogue.data
        relation_id = data.relation_ids[relation]
        rule = data.reading.get("facts", {}).get(relation_id, {})
        name = data.entity_names[entity]
        is_code = name == data.entity_ids[entity] and re.search(r"\d", name)
        is_hidden = entity < data.num_items and entity in self._hidden_items
        name = _tidy(name.removeprefix(f"{relation_id}:").rpartition(STEP)[2])
        is_number = number_text(name) is not None and "year" not in relation_id
        if is_code or is_hidden or is_number or "bins" in rule or name.lower() in _NO_VALUES:
            return ""
        return name

    def _shared(self, label: str, is_inverse: bool) -> str:
        liked = self._naming
        if self.wording.shared is not None:
            return self.wording.shared
        if liked not in (_LIKED, _IN_BASKET):  # which may be in another language
            return liked + " ({value})"
        if is_inverse:
            return liked + ", also linked to {value}"
        if label.lower() in ("director", "author", "artist", "writer", "creator"):
            return liked + ", also by {value}"
        if label.lower().endswith((" by", " in")):
            return liked + ", also {relation} {value}"
        return liked + " (same {relation}: {value})"


def _filled(sentence: str, name: str, relation: str = "", value: str = "") -> str:
    """A sentence with its blanks filled and the name cut to fit, or nothing if it cannot be."""

    def with_name(item: str) -> str:
        blanks = {"item": item, "relation": relation, "value": value}
        return _BLANK.sub(lambda blank: blanks[blank[1]], sentence)

    room = min(LONGEST - len(with_name("")), _LONGEST_NAME)
    if room < min(_SHORTEST_NAME, len(name)):
        return ""
    return with_name(name if len(name) <= room else _cut(name, room))


def _cut(name: str, room: int) -> str:
    """A name's start, up to the end of a phrase or else of a word."""
    start = name[:room]
    for gap in (r"[,;:]\s|\s[-–|(\[]|\.\s+(?=[A-Z])", r"\s"):
        ends = [found.start() for found in re.finditer(gap, start) if found.start() > room / 2]
        if ends:
            return start[: ends[-1]].rstrip(" ,;:-–&/+|") + "…"
    return start[:-1] + "…"


def _tidy(name: str) -> str:
    """Shops' exports often hold names as their web pages do."""
    return " ".join(re.sub(r"&#?\w+;", lambda own: html.unescape(own[0]), name).split())
