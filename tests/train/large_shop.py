"""A small shop with all that scorers can use, and limits under which it counts as large."""

import numpy as np
import pandas as pd

from hakg_pyg.data import dataset, from_frames


def shrink_limits(set_attribute):
    set_attribute(dataset, "_SAMPLED_EVENTS", 8000)
    set_attribute(dataset, "_EVENTS_IN_A_PART", 7000)


def large_shop():
    rng = np.random.default_rng(0)
    orders = np.arange(8000).repeat(3)
    users = orders % 800
    rows = {
        "user": [f"u{user}" for user in users],
        "item": users % 10 * 12 + rng.geometric(0.08, len(users)) % 120,
        "order": orders,
        "timestamp": 10**9 + 3600 * rng.permutation(8000)[orders],
        "quantity": rng.integers(1, 4, len(users)),
    }
    rows["item"] %= 120
    items = pd.DataFrame({"item": range(120), "shelf": [f"s{n // 12}" for n in range(120)]})
    people = {"user": [f"u{n}" for n in range(800)], "town": [f"t{n % 5}" for n in range(800)]}
    return from_frames(pd.DataFrame(rows), items=items, users=pd.DataFrame(people))
