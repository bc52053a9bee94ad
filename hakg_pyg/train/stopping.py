"""When training has stopped paying."""

import math
from collections.abc import Mapping, Sequence

from hakg_pyg.train.recipe import Schedule

_MANY_USERS = 20_000
_LEAST_PATIENCE = 4
_MOST_PATIENCE = 10


def quality(metrics: Mapping[str, float]) -> float:
    """The one number that an epoch or a trial is judged by."""
    return metrics.get("recall@20", 0.0) + metrics.get("ndcg@20", 0.0)


class Stopping:
    """Stops once the last ``patience`` epochs have not beaten the earlier ones by ``min_gain``.

    Args:
        schedule: Its limits.
        pairs: The number of training pairs.
        validation_users: How many users judge an epoch. With none, all the epochs are run.
        is_later: Whether their pairs came after all the training pairs.
    """

    def __init__(
        self, schedule: Schedule, pairs: int, validation_users: int, is_later: bool = False
    ) -> None:
        self.schedule = schedule
        self.pairs = pairs
        self.is_judged = validation_users > 0
        # Few users judge an epoch with more noise, and their epochs are cheap.
        noise = (_MANY_USERS / max(validation_users, 1)) ** 0.3
        by_noise = min(max(round(_LEAST_PATIENCE * noise), _LEAST_PATIENCE), _MOST_PATIENCE)
        # Against later rows the peak comes early, as what the network learns goes out of date.
        self.patience = schedule.patience or (_LEAST_PATIENCE if is_later else by_noise)

    def is_best(self, history: Sequence[Mapping[str, float]]) -> bool:
        """Whether the last epoch of ``history`` is the one to keep so far."""
        rivals = [
            quality(row)
            for epoch, row in enumerate(history[:-1], 1)
            if epoch >= self.schedule.least_epochs or self.schedule.is_long(epoch, self.pairs)
        ]
        return not self.is_judged or quality(history[-1]) > max(rivals, default=-1.0)

    def fewest_epochs(self, history: Sequence[Mapping[str, float]]) -> int:
        """The epoch that training ends with, if none after those of ``history`` gains anything."""
        if not self.is_judged:
            return self.schedule.epochs
        qualities = list(map(quality, history))
        while self._goes_on(qualities):
            qualities.append(0.0)
        return len(qualities)

    def _goes_on(self, qualities: list[float]) -> bool:
        if len(qualities) >= self.schedule.epochs:
            return False
        patience = self.patience
        if self.schedule.is_long(len(qualities), self.pairs):
            patience = math.ceil(patience / 2)
        earlier = qualities[:-patience]
        if not earlier:
            return True
        return max(qualities[-patience:]) > max(earlier) * (1 + self.schedule.min_gain)
