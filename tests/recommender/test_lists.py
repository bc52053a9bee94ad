"""Lists that a shop can show: visitors, unknown ids, filters, variety and reasons."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from hakg_pyg.data import from_frames
from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender import Recommender, Wording
from hakg_pyg.train import train

HITS = {f"f{n}" for n in range(0, 60, 10)}


def numbers(frame):
    return [int(item[1:]) for item in frame["item"]]


def test_a_visitor_gets_what_is_popular(films):
    listed = films.recommend_from([], 6, reasons=True)
    assert set(listed["item"]) == HITS
    assert set(listed.reason) == {"Popular now"}


def test_popular_means_of_late():
    old = [(user, "old hit", user) for user in range(60)]
    new = [(user, "new hit", 100 + user) for user in range(20)]
    rows = pd.DataFrame(old + new, columns=["user", "item", "time"])
    recommender = Recommender(train(from_frames(rows), None, "default+no-network"))
    assert recommender.recommend_from([])["item"].tolist() == ["new hit", "old hit"]


@pytest.mark.parametrize("user", [1, 1.0, np.float32(1), "1", "1.0"])
def test_a_number_finds_its_user(films, user):
    assert films.recommend(user, 1).user.tolist() == ["1"]


def test_an_unknown_user_does_not_fail_a_batch(films):
    with pytest.warns(UserWarning, match="unknown users: 1, such as 'nobody'"):
        listed = films.recommend([1, "nobody", 2], 2)
    assert listed.user.tolist() == ["1", "1", "2", "2"]
    assert listed.attrs["skipped"] == {"users": ["nobody"]}

    both = films.recommend([1, "nobody"], 6, unknown="popular")
    assert both["item"].tolist()[:6] == films.recommend(1, 6)["item"].tolist()
    assert set(both["item"][6:]) == HITS


def test_unknown_items_are_skipped_and_reported(films):
    with pytest.warns(UserWarning, match="unknown items: 3"):
        listed = films.recommend_from(["f1", "gone"], allow=["f2", "f3", "sold"], deny=["f3", "x"])
    assert listed["item"].tolist() == ["f2"]
    assert set(listed.attrs["skipped"]["items"]) == {"gone", "sold", "x"}


def test_where_keeps_the_order_of_the_whole_list(films):
    whole = numbers(films.recommend(0, 60))
    horror = films.recommend(0, 60, where={"genre": "horror"})
    assert numbers(horror) == [n for n in whole if n % 2]
    both = films.recommend(0, 60, where={"Genre": "Horror", "director": ["Bo Lind", "Ed Sato"]})
    assert numbers(both) == [n for n in whole if n % 2 and n // 10 in (1, 4)]
    assert both["rank"].tolist() == list(range(1, 11))


def test_similar_takes_the_same_filters(films):
    whole = numbers(films.similar_items("f1", 60))
    listed = films.similar_items("f1", 60, where={"genre": "Comedy"}, deny="f2")
    assert numbers(listed) == [n for n in whole if n % 2 == 0 and n != 2]
    assert numbers(films.similar_items("f1", allow=["Film 3"])) == [3]


def test_misspellings_get_suggestions(films):
    with pytest.raises(HAKGError, match=r"Did you mean 'Harbour Lights \(1990\)'"):
        films.similar_items("harbor light")
    with pytest.warns(UserWarning, match="Did you mean 'Harbour Lights"):
        films.recommend_from(["Harbor Lights"])
    with pytest.raises(HAKGError, match="Did you mean 'Horror'"):
        films.recommend(0, where={"genre": "Horor"})


def test_max_per_goes_down_the_whole_list(films):
    used = Counter()
    expected = []
    for film in numbers(films.recommend(0, 60)):
        used[film // 10] += 1
        if used[film // 10] <= 2:
            expected.append(film)
    assert numbers(films.recommend(0, 60, max_per={"director": 2})) == expected
    assert numbers(films.recommend(0, 3, max_per={"director": 2})) == expected[:3]


def test_discovery_moves_slots_away_from_hits(films):
    lists = [films.recommend(k=8, discovery=amount) for amount in (0, 0.3, 1)]
    none, some, full = (listed["item"].isin(HITS).mean() for listed in lists)
    assert none > some > full
    parts = lists[1][["behaviour", "attribute", "blend", "popularity"]]
    np.testing.assert_allclose(parts.sum(axis=1), lists[1].score, atol=1e-4)


def test_a_reason_names_the_largest_contribution(films):
    for row in films.recommend([0, 1, 2], 8, reasons=True).itertuples():
        by_item = films.explain(row.user, row.item).groupby("item").contribution.sum()
        named = by_item[row.because] if row.because else 0  # none is named if none adds anything
        assert named == pytest.approx(max(by_item.max(), 0), abs=1e-5)


def test_no_reason_is_made_up(films):
    listed = films.recommend_from(["f1"], 60, reasons=True)
    adds = [
        films.explain_from(["f1"], item).query("item == 'f1'").contribution.sum() > 0
        for item in listed["item"]
    ]
    assert (listed.because == "f1").tolist() == adds
    assert set(listed.reason[listed.because == ""]) == {"Something different"}


def test_a_reason_reads_as_a_sentence(films):
    listed = films.recommend_from(["f0"], allow="f2", reasons=True)
    assert listed.reason[0] == "Because you liked Harbour Lights (1990), also by Ada Reyes"


def test_a_basket_is_not_said_to_be_liked(films):
    def reason(wording):
        return films.bought_with(["f0"], allow="f2", reasons=wording).reason[0]

    assert reason(True) == "Goes with Harbour Lights (1990), also by Ada Reyes"
    assert reason(Wording(basket="Passt zu {item}")) == "Passt zu Harbour Lights (1990) (Ada Reyes)"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discovery": 2}, "from 0 to 1"),
        ({"max_per": {"genre": 0}}, "1 or more"),
        ({"where": {"smell": "sweet"}}, "Unknown relation"),
        ({"where": "genre=Horror"}, "dicts by relation"),
        ({"unknown": "guess"}, "'skip' or 'popular'"),
    ],
)
def test_bad_options(films, options, message):
    with pytest.raises(HAKGError, match=message):
        films.recommend(0, **options)


def test_blocks_are_bounded_and_add_up_to_all_lists(films, monkeypatch):
    whole = films.recommend(k=10)
    monkeypatch.setattr("hakg_pyg.recommender.lists.ROWS_IN_A_BLOCK", 500)
    blocks = list(films.recommend_blocks(k=10))
    assert max(map(len, blocks)) == 500
    pd.testing.assert_frame_equal(pd.concat(blocks, ignore_index=True), whole, atol=1e-5)
