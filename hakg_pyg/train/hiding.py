"""Training for new items: old ones are hidden whole, and a rule learns who has them.

A hidden item is in nobody's history, and no statistic counts it, so it stands as a new one will.
It competes in one softmax with each user's best old items, which puts both on the same scale.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.evaluation import block_width, in_blocks, is_large
from hakg_pyg.scorers import Histories, ItemFacts, Judge, Mixture, Scores
from hakg_pyg.scorers.evidence import Evidence, ScoreAt, as_features
from hakg_pyg.scorers.fact_weights import fact_weights
from hakg_pyg.scorers.new_items import MixtureWithNewItems, Newcomers, Rule
from hakg_pyg.train.stopping import quality

_FOLDS = 8  # of the items, which are hidden in turn
_MOST_HIDDEN = 4000
_USERS = 1500  # for one fold
_ALL_USERS = 6000  # for all the folds together
_LIKELY, _DRAWN = 48, 32  # a user's candidates among the hidden items
_LEADING_SUMS = 4  # of the evidence, by which the likely ones are guessed
_FEWEST_PAIRS = 500  # of validation; with fewer, new items keep the scores that they borrow
_CHANNELS = 16
_STEPS = 400
_BATCH = 128
_RATE = 0.02
_WEIGHT_DECAY = 0.02
# Little is known of a new item, so its honest odds are seldom high, and it would be listed too
# rarely to be found out. It gets the least bonus that gives it this many times an even share.
_EXPOSURE = 1.3
_BONUSES = torch.linspace(0, 0.75, 16).tolist()
_LIST = 20
_MOST_DISCOUNT = math.log(10)
_CLEAR_GAIN = 0.005


class Examples(NamedTuple):
    """Users with their candidates, ``[users, candidates]``: hidden items, and then rivals.

    Args:
        features: The evidence for each hidden item.
        log_counts: The logarithm of how many hidden items each stands for.
        rival_scores: The mixture's scores for the rivals.
        targets: How much each candidate counts as having been chosen.
    """

    features: Tensor
    log_counts: Tensor
    rival_scores: Tensor
    targets: Tensor


def learn_new_items(mixture: Mixture, data: Dataset) -> Newcomers | None:
    """The rule for new items, or ``None`` if there are too few facts or pairs to learn it from.

    Args:
        mixture: It has learned ``data.train``.
        data: Its test pairs are not read.
    """
    whole, data = data, data.sample
    is_unliked = whole.popularity("train") == 0
    facts = ItemFacts.from_dataset(data)
    judge = Judge.of(data, "valid")
    has_history = judge.histories.lengths > 0
    pairs = data.valid[:, has_history[data.valid[0]]]
    if pairs.size(1) < _FEWEST_PAIRS or not _are_shared(facts, data):
        return None
    generator = torch.Generator().manual_seed(0)
    blocks = _examples(mixture, data, facts, judge, generator)
    examples = Examples(*map(torch.cat, zip(*blocks, strict=True)))
    if not examples.targets[:, : examples.log_counts.size(1)].any():
        return None

    rule = _fit(examples, generator)
    liked = int(data.popularity("train", "valid").count_nonzero())
    bonus = _bonus(rule, examples, _EXPOSURE * _fold_size(liked) / liked)

    expected = float(is_unliked.float().mean()) * pairs.size(1)
    discount = math.log((expected + 1) / (int(is_unliked[pairs[1]].sum()) + 1))
    discount = min(max(discount, 0), _MOST_DISCOUNT)
    if not judge.is_later:  # then nothing shows that such an item is new, and not just unwanted
        discount += bonus
    newcomers = Newcomers(rule._replace(bias=rule.bias + bonus), data.num_items, discount)
    if judge.is_later or not is_unliked.any():
        return newcomers
    # The mixture has learned those items' facts, and may rank them better than the rule does.
    with_rule = with_new_items(mixture, newcomers, whole.as_training("train"))
    plain, ruled = (
        quality(judge.evaluate(own, judge.users(_USERS)).means()) for own in (mixture, with_rule)
    )
    return newcomers._replace(rules_first_items=plain <= ruled * (1 + _CLEAR_GAIN))


def with_new_items(mixture: Mixture, newcomers: Newcomers | None, data: Dataset) -> Mixture:
    """A mixture that has learned ``data.train``, with a rule for the items that are not in it."""
    if newcomers is None:
        return mixture
    facts = ItemFacts.from_dataset(data)
    if not _are_shared(facts, data.sample):
        return mixture
    items = (data.popularity("train") == 0).nonzero()[:, 0]
    if not newcomers.rules_first_items:
        items = items[items >= newcomers.first_items]
    evidence = Evidence.of(facts, fact_weights(data, facts), data.sample.liked("train"), items)
    return MixtureWithNewItems(
        mixture.terms, mixture.variants, index=mixture.index, newcomers=newcomers, evidence=evidence
    )


def newcomers_of(mixture: Mixture) -> Newcomers | None:
    """What :func:`with_new_items` gave a mixture."""
    return mixture.newcomers if isinstance(mixture, MixtureWithNewItems) else None


def _examples(
    mixture: Mixture, data: Dataset, facts: ItemFacts, judge: Judge, generator: torch.Generator
) -> Iterator[Examples]:
    def shuffled(numbers: Tensor) -> Tensor:
        return numbers[torch.randperm(len(numbers), generator=generator)]

    rarity = fact_weights(data, facts)
    items = shuffled(data.popularity("train", "valid").nonzero()[:, 0])
    size = _fold_size(len(items))
    trained = ops.History(data.train, data.num_users, data.num_items)
    # Without an order in time, a hidden item's training pairs are as good as its validation pairs,
    # and many more. Each counts for less, so that they are on a par with the rivals' pairs.
    share = (
        1.0 if judge.is_later else data.valid.size(1) / (data.valid.size(1) + data.train.size(1))
    )
    is_asked = judge.held_out.degree > 0 if judge.is_later else judge.histories.lengths > 0
    users = is_asked.nonzero()[:, 0]

    for fold in items[: len(items) // size * size].split(size)[: _ALL_USERS // len(users[:_USERS])]:
        hidden = fold.sort().values
        known = judge.histories.only(~torch.isin(judge.histories.items, hidden))
        evidence = Evidence.of(facts, rarity, known, hidden)
        sample = shuffled(users[known.lengths[users] > 0])[:_USERS]
        for block in in_blocks(sample, block_width(data.num_items)) if len(sample) else ():
            histories = known.select(block)
            scores, score = _of_liked_items(mixture, histories, evidence.likes)
            rivals = evidence.rivals(histories, scores)
            sums = evidence.of_facts(histories, rivals)
            pairs = block[:, None], hidden.expand(len(block), -1)
            is_later_like, is_like = judge.held_out.contains(*pairs), trained.contains(*pairs)
            is_target = is_later_like if judge.is_later else is_later_like | is_like

            places, log_counts = _candidates(sums, is_target, generator)
            sums = [own.gather(1, places) for own in sums]
            sums += evidence.borrowed(histories, rivals, score, places)
            is_chosen = judge.held_out.contains(block[:, None], rivals.items) & (rivals.items >= 0)
            targets = torch.cat([is_target.gather(1, places) * share, is_chosen], 1)
            # As recall does, this counts users and not pairs.
            counts = judge.held_out.degree[block] if judge.is_later else share * histories.lengths
            yield Examples(
                features=as_features(sums, evidence.of_items[places], histories, rivals),
                log_counts=log_counts.expand(len(block), -1),
                rival_scores=rivals.scores.clamp_min(-1e3),
                targets=targets / (1 + counts[:, None]),
            )


def _of_liked_items(
    mixture: Mixture, histories: Histories, likes: Tensor
) -> tuple[Scores, ScoreAt]:
    """The scores that rivals come from, and what scores others. Items without likes have none."""

    def score(items: Tensor) -> Tensor:
        return mixture.total(histories, items).masked_fill_(likes[items] == 0, -torch.inf)

    if is_large(len(likes)):
        items = mixture.candidates(histories)
        return Scores(score(items), items), score
    total = mixture.total(histories).masked_fill_(likes == 0, -torch.inf)
    return Scores(total), partial(total.gather, 1)


def _are_shared(facts: ItemFacts, data: Dataset) -> bool:
    """Whether more of the liked items share a fact than a fold can hide."""
    liked = facts.select(data.popularity("train").nonzero()[:, 0])
    sharing = liked.matrix(liked.vocabulary[liked.counts > 1]).sum(1) > 0
    return int(sharing.sum()) > _fold_size(int(data.popularity("train", "valid").count_nonzero()))


def _fold_size(items: int) -> int:
    return max(min(items // _FOLDS, _MOST_HIDDEN), 1)


def _bonus(rule: Rule, examples: Examples, wanted: float) -> float:
    """What the hidden items' scores must gain to have a share of the places in lists."""
    new = rule(examples.features)
    rivals = examples.rival_scores[:, :_LIST]
    counts = torch.cat([examples.log_counts.exp(), torch.ones_like(rivals)], 1)
    for bonus in _BONUSES:
        order = torch.cat([new + bonus, rivals], 1).argsort(1, descending=True)
        ends = counts.gather(1, order).cumsum(1).clamp_max(_LIST)
        places = ends.diff(prepend=torch.zeros(len(ends), 1))
        if places[order < new.size(1)].sum() >= wanted * places.sum():
            break
    return bonus


def _candidates(
    sums: list[Tensor], is_target: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Each user's targets and likeliest hidden items, and a sample that stands for the others."""
    count = is_target.size(1)
    likely = min(_LIKELY, count)
    drawn = min(_DRAWN, count - likely)
    noise = torch.rand(is_target.shape, generator=generator)
    guess = sum(own / own.mean().clamp_min(ops.SMALLEST_NORM) for own in sums[:_LEADING_SUMS])
    first = (guess + 1e-4 * noise).masked_fill(is_target, torch.inf).topk(likely).indices
    others = noise.scatter_(1, first, -1).topk(drawn).indices
    log_counts = torch.zeros(likely + drawn)
    log_counts[likely:] = math.log(max(count - likely, 1) / max(drawn, 1))
    return torch.cat([first, others], 1), log_counts


@torch.enable_grad()
def _fit(examples: Examples, generator: torch.Generator) -> Rule:
    examples = Examples(*(own[examples.targets.any(1)] for own in examples))
    spread, mean = torch.std_mean(examples.features.flatten(0, 1), 0, correction=0)
    spread = spread.clamp_min(0.1)
    features = (examples.features - mean) / spread
    width = len(mean)
    rule = Rule(
        hidden=torch.randn(_CHANNELS, width, generator=generator) / width**0.5,
        hidden_bias=torch.zeros(_CHANNELS),
        output=torch.zeros(_CHANNELS),
        direct=torch.zeros(width),
        bias=torch.tensor(-2.0),
    )
    log_slope = torch.zeros(())  # of the odds against the mixture's scores
    weights = [own.requires_grad_() for own in (rule.hidden, rule.output, rule.direct)]
    biases = [own.requires_grad_() for own in (rule.hidden_bias, rule.bias, log_slope)]
    groups: list[dict] = [{"params": weights}, {"params": biases, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, _RATE, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, _STEPS)
    for rows in torch.randint(len(features), (_STEPS, _BATCH), generator=generator):
        new = rule(features[rows]) + examples.log_counts[rows]
        logits = torch.cat([new, examples.rival_scores[rows] * log_slope.exp()], 1)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, examples.targets[rows]).backward()
        optimizer.step()
        schedule.step()

    # The result takes features as they come, and gives scores in the mixture's units.
    rule = Rule(*(own.detach() for own in rule))
    slope = log_slope.detach().exp()
    hidden, direct = rule.hidden / spread, rule.direct / spread
    return Rule(
        hidden=hidden,
        hidden_bias=rule.hidden_bias - hidden @ mean,
        output=rule.output / slope,
        direct=direct / slope,
        bias=(rule.bias - direct @ mean) / slope,
    )
